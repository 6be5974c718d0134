"""The inputs of `plan`, and the actions that it can ask the runtime to carry out."""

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
    """The result of checking one call against its tool's schema and approval policy."""

    digest: str = ""
    """A hash of the validated arguments, so that equivalent arguments count as the same call."""
    invalid: str | None = None
    """Why the arguments are invalid, if they are."""
    hold: str | None = None
    """Why the policy requires approval, if it does."""
    broken: bool = False
    """Whether the policy raised an exception."""
    preview: dict[str, Json] | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    """A call's current inputs, compared with those of its precedent or those stored at its gate."""

    hashes: dict[str, str] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    """The inputs that differ, described for a person."""
    precedent: Precedent | None = None


@dataclass(frozen=True, slots=True)
class Verification:
    """A run's current values, compared with the values that it had before a restart."""

    hashes: dict[str, dict[str, str]]
    changed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


class InputChecks:
    """What `plan` can ask about one run's inputs. This base class tracks no inputs."""

    history: Precedents | None = None
    """The earlier runs whose results can be reused. Set only if the run is being redone."""

    def precedents(self, step: Step) -> list[Precedent]:
        return self.history.of(step) if self.history else []

    def comparison(self, step: Step) -> Comparison | None:
        """The step's comparison, or None until a `Compare` action has been carried out."""
        return Comparison()

    def is_unverified(self) -> bool:
        """Whether the run's values were recorded by another process."""
        return False

    def verification(self) -> Verification | None:
        """The run's verification, or None until a `Verify` action has been carried out."""
        return None

    def is_redone(self) -> bool:
        """Whether the run, or one of its parent runs, is being redone."""
        return False


class Undoing(Protocol):
    """What a rollback needs to look up outside its own session's events."""

    def inverse(self, step: Step) -> str | None:
        """The name of the function that would undo the step, in the current code."""

    def find(self, session: str, run: str) -> tuple[SessionState, Run] | None: ...


class PlanInputs(NamedTuple):
    """Everything that `plan` needs to know about a run, apart from its session's events."""

    now: float
    agent: AgentSpec | None
    """The current definition of the agent or workflow. None if it is not defined here."""
    fate: Callable[[int], Fate]
    """Whether the process with this epoch is alive, has exited or has died."""
    in_flight: Callable[[Step], bool]
    """Whether this process is running an attempt of the step."""
    call_check: Callable[[Step], CallCheck | None]
    started_elsewhere: Callable[[Step], str | None]
    """Describes a related branch that has started the step's tool since the branches split."""
    read_answer: Callable[[str], Json | InvalidOutput | Unread]
    transcript: Callable[[], Transcript]
    is_here: Callable[[int], bool]
    """Whether an epoch belongs to this process."""
    is_allowed: Callable[[str], bool]
    """Whether a tool is always allowed, in this session or in the session of a parent run."""
    spent: Callable[[], Usage]
    """The usage of the run, including its subagents."""
    child: Callable[[Step], tuple[Run | None, Usage]]
    """The child run that does a step's work, and the usage of that run."""
    tool: Callable[[Step], ToolSpec | None]
    """The current definition of the tool that a tool call, a task or an undo would run."""
    progress: Callable[[], Progress | None]
    """The workflow function's progress. None until it has replayed its stored steps."""
    is_working: Callable[[], bool]
    """Whether the workflow's function is still handling an outcome."""
    signalled: Callable[[Step], float | None]
    """The time at which the signal that a step waits for was sent, if it has been sent."""
    undoing: Undoing
    unlisted: Callable[[Call], Call | None] = lambda call: None
    """The real call, if the given call is meant for a tool that is not in the model's list."""
    inputs: InputChecks = InputChecks()


@dataclass(frozen=True, slots=True)
class Start:
    """Write the step's intent, and make the call after the intent is on disk."""

    step: Step


@dataclass(frozen=True, slots=True)
class CheckCall:
    """Compute the step's `CallCheck`. This is an action because it runs the user's code."""

    step: Step


@dataclass(frozen=True, slots=True)
class Compare:
    """Compute the step's `Comparison`. This is an action because it hashes the user's values."""

    step: Step


@dataclass(frozen=True, slots=True)
class Verify:
    """Compute the run's `Verification`."""


@dataclass(frozen=True, slots=True)
class Reuse:
    """Give the step the result of an earlier step, without making a call."""

    step: Step
    precedent: Precedent


@dataclass(frozen=True, slots=True)
class Follow:
    """Keep the step's child runs running."""

    step: Step


@dataclass(frozen=True, slots=True)
class StartWorkflow:
    """Run the workflow's function from its start."""


@dataclass(frozen=True, slots=True)
class Deliver:
    """Give a waiting step its signal, if the signal's value has the expected type."""

    step: Step


@dataclass(frozen=True, slots=True)
class RunHooks:
    """Run the hooks of one hook point, and store their decision."""

    point: Point
    step: Step | None = None
    about: str = ""
    output: Json = None
    """The answer that the run is about to give."""


@dataclass(frozen=True, slots=True)
class Hold:
    """Do not make the model call yet, because it must wait for a summary."""


@dataclass(frozen=True, slots=True)
class WakeAt:
    """Plan again at this time."""

    time: float


@dataclass(frozen=True, slots=True)
class MissingCode:
    """Report that the run waits for a definition or a value that this process does not have."""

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
"""When `plan` returns an event, the action is to write that event."""
