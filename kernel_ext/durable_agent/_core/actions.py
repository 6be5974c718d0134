"""What `plan` is told about the world, and what it can ask of the runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias

from .answers import Misfit
from .data import Json
from .events import Event, Point
from .messages import Call
from .progress import Progress
from .settings import AgentSpec, ToolSpec
from .state import Line, Run, Step
from .transcript import Transcript
from .usage import Usage

Fate = Literal["alive", "exited", "died"]


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a tool's schema and policy say about one call."""

    digest: str = ""
    """Of the checked arguments, so that two spellings of one call are one call."""
    invalid: str | None = None
    hold: str | None = None
    """Why the policy wants a person."""
    broken: bool = False
    """The policy raised."""
    preview: dict[str, Json] | None = None


class Undoing(Protocol):
    def inverse(self, step: Step) -> str | None:
        """The name of what would undo the step now."""

    def find(self, session: str, run: str) -> tuple[Line, Run] | None: ...


class World(NamedTuple):
    """All that bears on a run and is not in its session's events."""

    now: float
    agent: AgentSpec | None
    """As it is defined now."""
    fate: Callable[[int], Fate]
    """What became of the process with this epoch."""
    in_flight: Callable[[Step], bool]
    verdict: Callable[[Step], Verdict | None]
    started_elsewhere: Callable[[Step], str | None]
    """The related line that has started this step's tool since the two parted."""
    read_answer: Callable[[str], Json | Misfit]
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


@dataclass(frozen=True, slots=True)
class Start:
    """Write an intent, and make the call once that is on disk."""

    step: Step


@dataclass(frozen=True, slots=True)
class Examine:
    """Work out the step's `Verdict`, which takes the user's code."""

    step: Step


@dataclass(frozen=True, slots=True)
class Follow:
    """Keep the step's children going."""

    step: Step


@dataclass(frozen=True, slots=True)
class Replay:
    """Run the workflow's function from its start."""


@dataclass(frozen=True, slots=True)
class Deliver:
    """Give a waiting step its signal, if that fits."""

    step: Step


@dataclass(frozen=True, slots=True)
class Consult:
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
class Lacks:
    """The run waits for code."""

    reason: str


Action: TypeAlias = (
    Event | Start | Examine | Consult | Follow | Replay | Deliver | Hold | WakeAt | Lacks
)
"""An event is the action of writing it."""
