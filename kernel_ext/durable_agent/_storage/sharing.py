"""What a commit carries besides its rows, when other processes write too."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._core.errors import JournalBusy, JournalError


class Conflict(JournalBusy):
    """Another process has written what this commit should have known of. Nothing was stored."""


class Unreachable(JournalError):
    """The server cannot be reached just now."""


class ReadOnly(JournalError):
    """Raised before anything is staged, so it spoils no commit."""


class WakeUp(NamedTuple):
    """Asks a worker to look at a session. One too many does no harm."""

    session: str
    queue: str
    lock: str
    """Of those with the same lock, one is worked on at a time."""
    at: float | None = None


class CommitConditions(NamedTuple):
    topics: Sequence[Sequence[str]] = ()
    """For each row, what it is about, beyond its stream."""
    watched: Collection[str] = ()
    """The streams and topics in which an event that we have not seen refuses the commit."""
    wake_ups: Sequence[WakeUp] = ()
    urgent: bool = False
    """Other processes should look at once."""
