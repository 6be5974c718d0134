"""What a store of one's own must do. Every later release has to be content with this."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable


@runtime_checkable
class Store(Protocol):
    """A numbered list of entries, and a lock. `Journal(store)` keeps its events there.

    An entry is one commit: a line of printable ASCII, of any length. Methods are called from
    several threads, but one at a time. Whatever they raise becomes a `JournalError`.

    For `journal.purge()`, add `replace(entries)`. It puts a list in the place of all entries,
    numbered from 0, wholly or not at all.
    """

    @property
    def name(self) -> str:
        """Where the entries are. Objects with one name are one journal. It is shown and saved."""

    def acquire(self) -> bool:
        """Take the lock, or return False at once if anyone has it, this object included.

        It must come free when its process dies.
        """

    def release(self) -> None:
        """Give up the lock."""

    def read(self, start: int) -> Iterable[str]:
        """The entries numbered `start` and up, in order. It is called without the lock too."""

    def append(self, number: int, entry: str) -> None:
        """Add the next entry, whole or not at all, and return once it would survive a power cut.

        The first is number 0. If the number is taken, change nothing, and raise.
        """
