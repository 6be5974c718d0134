"""Commit conditions, wake-ups and errors for a journal that several processes write to."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._core.errors import JournalBusy, JournalError


class Conflict(JournalBusy):
    """A commit was refused because of another process's unseen events. Nothing was stored."""


class Unreachable(JournalError):
    """The database server cannot be reached at the moment."""


class ReadOnly(JournalError):
    """The journal cannot be written to. Raised before events are staged, so no commit fails."""


class WakeUp(NamedTuple):
    """A request for a worker to check a session. An unnecessary wake-up is harmless."""

    session: str
    queue: str
    lock: str
    """Wake-ups with the same lock are processed one at a time."""
    at: float | None = None


class CommitConditions(NamedTuple):
    topics: Sequence[Sequence[str]] = ()
    """For each row, the topics that it affects in addition to its stream."""
    watched: Collection[str] = ()
    """The commit is refused if any of these streams or topics has an event that we have not seen.
    """
    wake_ups: Sequence[WakeUp] = ()
    urgent: bool = False
    """Whether other processes should read this commit immediately."""
