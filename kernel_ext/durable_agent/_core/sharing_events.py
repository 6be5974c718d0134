"""Who works on what, in a journal that processes share. All are in the journal's own stream."""

from dataclasses import field

from .event import Event, event


@event
class RunHandedOver(Event):
    """Workers run it from now on, and no kernel does."""

    TYPE = "queue.handed"
    session: str
    run: str
    fingerprint: str | None = None
    """Of the agent that the sender had, which need not be quite the workers'."""


@event
class HoldsTaken(Event):
    """Only this process makes the calls of these sessions, or changes these documents."""

    TYPE = "holds.taken"
    keys: list[str]


@event
class HoldsReleased(Event):
    TYPE = "holds.released"
    keys: list[str]
    lacks: dict[str, str] = field(default_factory=dict)
    """By session, the code that a worker needed and did not have."""


@event
class ProcessLost(Event):
    """It has died or fallen silent. Its holds are free, and it can commit nothing more."""

    TYPE = "process.lost"
    process: int
    """Its epoch."""
