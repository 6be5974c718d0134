"""The events of signals, rollbacks and calls to child runs. `events` exports them."""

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
    """Why the signal's value did not match the expected type, if it did not."""


@event
class RollbackBegun(Event):
    """A rollback began. The run is unfinished again until its effects have been undone."""

    TYPE = "rollback.begun"
    run: str
    error: str | None = None
    """The exception that the workflow raised. None if the rollback was requested."""
    again: bool = False
    """Whether undos that failed before are tried again."""
    owner: tuple[str, int] | None = None
    """The session and the step that are waiting for the rollback."""
    by: str | None = None


@event
class StepCalled(Event):
    """A running call has started a child run, and waits for it."""

    TYPE = "step.called"
    step: int
    child: str
    child_run: str
