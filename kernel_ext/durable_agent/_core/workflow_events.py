"""The events of signals, rollbacks and calls to children. `events` exports them."""

from .data import Json
from .event import Event, event


@event
class SignalSent(Event):
    TYPE = "signal.sent"
    VALUE = "value"
    run: str
    id: str
    name: str
    value: Json = None
    by: str | None = None


@event
class SignalTaken(Event):
    TYPE = "signal.taken"
    run: str
    id: str
    refused: str | None = None
    """Why it did not fit the type that was waited for."""


@event
class RollbackBegun(Event):
    """The run is unfinished again, until its effects have been undone."""

    TYPE = "rollback.begun"
    run: str
    error: str | None = None
    """What the workflow raised. None if the rollback was asked for."""
    again: bool = False
    """Undos that have failed before are made again."""
    owner: tuple[str, int] | None = None
    """The session and the step that are waiting for it."""
    by: str | None = None


@event
class StepCalled(Event):
    """A call in flight has started a run, and waits for it."""

    TYPE = "step.called"
    step: int
    child: str
    child_run: str
