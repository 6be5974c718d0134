"""The events that say which process works on what in a shared journal.

They are all in the journal's own stream. `events` exports them.
"""

from dataclasses import field

from .event import Event, event


@event
class RunHandedOver(Event):
    """The run was handed over to the workers. No kernel runs it after this."""

    TYPE = "queue.handed"
    session: str
    run: str
    fingerprint: str | None = None
    """The fingerprint of the sender's agent, which may differ from the workers' agent."""


@event
class HoldsTaken(Event):
    """A process took leases. Only it may run these sessions or change these documents."""

    TYPE = "holds.taken"
    keys: list[str]


@event
class HoldsReleased(Event):
    TYPE = "holds.released"
    keys: list[str]
    lacks: dict[str, str] = field(default_factory=dict)
    """For each session, the code that a worker needed and did not have."""


@event
class ProcessLost(Event):
    """A process died or stopped its heartbeat. Its leases are free, and it can no longer commit."""

    TYPE = "process.lost"
    process: int
    """The epoch of the lost process."""
