"""Sessions that go from one journal to another. All are in the journal's own stream.

So a session's stream is the same on both sides, and what it leaves behind is a prefix of it.
Each event gives, by session, how many moves it has made, counting this one.
"""

from dataclasses import field

from .event import Event, event


@event
class MoveBegun(Event):
    """Nothing more happens in these sessions here. Only then are they written elsewhere."""

    TYPE = "move.begun"
    sessions: dict[str, int]
    to: str
    """A path, or a URL without its password."""
    journal: str
    """The id of the one journal that may have them."""
    by: str | None = None


@event
class MoveArrived(Event):
    """These sessions go on here. It shares a commit with their events."""

    TYPE = "move.arrived"
    sessions: dict[str, int]
    source: str
    left_behind: list[str] = field(default_factory=list)
    """The requests that the next script takes over."""
    sent_with: dict[str, str] = field(default_factory=dict)
    """For runs that were handed to workers, the fingerprint of the sender's agent."""


@event
class MoveEnded(Event):
    """The other journal has them, so they are never sent again, even if it loses them."""

    TYPE = "move.ended"
    sessions: dict[str, int]
