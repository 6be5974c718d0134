"""The inputs of `plan`, and the actions that it can ask the runtime to carry out."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from .event import Event
from .settings import AgentSpec
from .state import Run, SessionState, Step

T = TypeVar("T")

Fate = Literal["alive", "exited", "died"]


class PlanInputs(NamedTuple):
    """Everything that `plan` knows about a run, apart from its session's events. It is all data."""

    now: float
    agent: AgentSpec | None
    """The current definition of the agent or workflow. None if it is not defined here."""
    last_process: Fate = "alive"
    """What became of the process that last worked on the run."""
    running: Container[str] = ()
    """The ids of the steps that this process is running an attempt of."""
    known: Mapping[tuple[type, int | None], Any] = {}
    """What features know, by the type of the fact, and by its step if it is about one."""

    def get(self, kind: type[T], step: Step | None = None) -> T | None:
        """The fact of this type about a step, or else about the run. None if it is not known."""
        found: T | None = self.known.get((kind, step.number if step else None))
        return found


class Position(NamedTuple):
    """What a rule decides from: a run whose agent is defined, and the facts about that run."""

    state: SessionState
    run: Run
    agent: AgentSpec
    facts: PlanInputs


class RuntimeAction:
    """The base class of the actions that are not events. Features add their own."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Start(RuntimeAction):
    """Write the step's intent, and make the call after the intent is on disk."""

    step: Step


@dataclass(frozen=True, slots=True)
class Wait(RuntimeAction):
    """Do not start the step yet. Some later event will cause another plan."""


@dataclass(frozen=True, slots=True)
class WakeAt(RuntimeAction):
    """Plan again at this time."""

    time: float


@dataclass(frozen=True, slots=True)
class MissingCode(RuntimeAction):
    """Report that the run waits for a definition or a value that this process does not have."""

    reason: str


Action: TypeAlias = Event | RuntimeAction
"""When `plan` returns an event, the action is to write that event."""

Proposal: TypeAlias = Sequence[Action | Step]
"""What a driver wants next: actions, and the open steps that may continue."""
