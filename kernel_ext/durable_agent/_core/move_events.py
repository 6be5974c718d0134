"""The events that move sessions from one journal to another. `events` exports them.

They are all in the journal's own stream. So a session's stream is the same in both journals, and
the copy that stays behind is a prefix of it. In each event, `sessions` gives the number of moves
that each session has made, including this one.
"""

from dataclasses import field

from .event import Event, event


@event
class MoveBegun(Event):
    """These sessions are frozen in this journal. Only then are they written to the other."""

    TYPE = "move.begun"
    sessions: dict[str, int]
    to: str
    """A path, or a URL without its password."""
    journal: str
    """The id of the only journal that may receive the sessions."""
    by: str | None = None


@event
class MoveArrived(Event):
    """These sessions continue in this journal. This event is committed with their events."""

    TYPE = "move.arrived"
    sessions: dict[str, int]
    source: str
    left_behind: list[str] = field(default_factory=list)
    """The requests that the next script takes over."""
    sent_with: dict[str, str] = field(default_factory=dict)
    """For runs that were handed to workers, the fingerprint of the sender's agent."""


@event
class MoveEnded(Event):
    """The other journal has the sessions. They are never sent again, even if it loses them."""

    TYPE = "move.ended"
    sessions: dict[str, int]
