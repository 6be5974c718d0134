"""What `plan` is told about the world, and what it can ask of the runtime."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeAlias

from .answers import InvalidOutput, Unread
from .data import Json
from .events import Event, Point
from .messages import Call
from .precedents import Precedent, Precedents
from .progress import Progress
from .settings import AgentSpec, ToolSpec
from .state import Run, SessionState, Step
from .transcript import Transcript
from .usage import Usage

Fate = Literal["alive", "exited", "died"]


@dataclass(frozen=True, slots=True)
class CallCheck:
    """What a tool's schema and policy say about one call."""

    digest: str = ""
    """Of the checked arguments, so that two spellings of one call are one call."""
    invalid: str | None = None
    hold: str | None = None
    """Why the policy wants a person."""
    broken: bool = False
    """The policy raised."""
    preview: dict[str, Json] | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    """A call's inputs now, beside those of its precedent or those at its gate."""

    hashes: dict[str, str] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    """In words."""
    precedent: Precedent | None = None


@dataclass(frozen=True, slots=True)
class Verification:
    """A run's values now, beside those that it had before a restart."""

    hashes: dict[str, dict[str, str]]
    changed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


class InputChecks:
    """What is known of one run's inputs. This base class tracks none."""

    history: Precedents | None = None
    """Set if the run is being redone."""

    def precedents(self, step: Step) -> list[Precedent]:
        return self.history.of(step) if self.history else []

    def comparison(self, step: Step) -> Comparison | None:
        """None until a `Compare` has been carried out."""
        return Comparison()

    def is_unverified(self) -> bool:
        """Whether the run's values were recorded by another process."""
        return False

    def verification(self) -> Verification | None:
        """None until a `Verify` has been carried out."""
        return None

    def is_redone(self) -> bool:
        """Whether the run is being redone, or one that it works for."""
        return False


class Undoing(Protocol):
    def inverse(self, step: Step) -> str | None:
        """The name of what would undo the step now."""

    def find(self, session: str, run: str) -> tuple[SessionState, Run] | None: ...


class PlanInputs(NamedTuple):
    """All that bears on a run and is not in its session's events."""

    now: float
    agent: AgentSpec | None
    """As it is defined now."""
    fate: Callable[[int], Fate]
    """What became of the process with this epoch."""
    in_flight: Callable[[Step], bool]
    call_check: Callable[[Step], CallCheck | None]
    started_elsewhere: Callable[[Step], str | None]
    """The related line that has started this step's tool since the two parted."""
    read_answer: Callable[[str], Json | InvalidOutput | Unread]
    transcript: Callable[[], Transcript]
    is_here: Callable[[int], bool]
    """Whether an epoch is this very process's."""
    is_allowed: Callable[[str], bool]
    """Whether a tool is always allowed, here or in a session that this one works for."""
    spent: Callable[[], Usage]
    """By the run, with its subagents."""
    child: Callable[[Step], tuple[Run | None, Usage]]
    """The run that does a step's work, and what that has spent."""
    tool: Callable[[Step], ToolSpec | None]
    """What a tool call, a task or an undo would run now."""
    progress: Callable[[], Progress | None]
    """None until the workflow's function has caught up with its steps."""
    is_working: Callable[[], bool]
    """Whether the function has yet to act on an outcome."""
    signalled: Callable[[Step], float | None]
    """When the signal that a step would take was sent."""
    undoing: Undoing
    unlisted: Callable[[Call], Call | None] = lambda call: None
    """The real call, if this one is meant for a tool that is not in the model's list."""
    inputs: InputChecks = InputChecks()


@dataclass(frozen=True, slots=True)
class Start:
    """Write an intent, and make the call once that is on disk."""

    step: Step


@dataclass(frozen=True, slots=True)
class CheckCall:
    """Work out the step's `CallCheck`, which takes the user's code."""

    step: Step


@dataclass(frozen=True, slots=True)
class Compare:
    """Work out the step's `Comparison`, which takes hashing the user's values."""

    step: Step


@dataclass(frozen=True, slots=True)
class Verify:
    """Work out the run's `Verification`."""


@dataclass(frozen=True, slots=True)
class Reuse:
    """Give the step the result of an earlier one, and make no call."""

    step: Step
    precedent: Precedent


@dataclass(frozen=True, slots=True)
class Follow:
    """Keep the step's children going."""

    step: Step


@dataclass(frozen=True, slots=True)
class StartWorkflow:
    """Run the workflow's function from its start."""


@dataclass(frozen=True, slots=True)
class Deliver:
    """Give a waiting step its signal, if that fits."""

    step: Step


@dataclass(frozen=True, slots=True)
class RunHooks:
    """Ask the hooks of a point, and store what they decide."""

    point: Point
    step: Step | None = None
    about: str = ""
    output: Json = None
    """The answer that the run is about to give."""


@dataclass(frozen=True, slots=True)
class Hold:
    """The call waits for a summary."""


@dataclass(frozen=True, slots=True)
class WakeAt:
    time: float


@dataclass(frozen=True, slots=True)
class MissingCode:
    """The run waits for code."""

    reason: str


Action: TypeAlias = (
    Event
    | Start
    | CheckCall
    | Compare
    | Verify
    | Reuse
    | RunHooks
    | Follow
    | StartWorkflow
    | Deliver
    | Hold
    | WakeAt
    | MissingCode
)
"""An event is the action of writing it."""
