"""What the runtime asks of the one table of events, wherever that is kept."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .._core.errors import JournalError
from .._core.events import EffectBegun, Record
from .rows import Row, is_known
from .sharing import ReadOnly

if TYPE_CHECKING:
    from .address import Address


class Totals(NamedTuple):
    """Enough of a finished session to list it, without folding it."""

    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    status: str = "done"
    cost: float | None = None


class Query(Protocol):
    """A connection for one query of a user's, on the user's thread."""

    def query(self, sql: str, parameters: object) -> tuple[list[str], list[tuple[Any, ...]]]: ...


class Log(ABC):
    """Only the commit loop calls its methods. Any thread may look at its properties."""

    is_scratch = False
    """It will be thrown away, so nobody will copy it or roll it back."""
    accepting = False
    """The user knows that the history is shorter than it was."""
    accepted = False
    """It is, and nothing has been written since."""
    is_read_only = False
    notice: str | None = None
    last_epoch = 0
    """Who wrote the last row."""

    def __init__(self) -> None:
        self.readers: set[object] = set()
        """Users' queries in progress."""

    @property
    @abstractmethod
    def address(self) -> "Address": ...

    @property
    @abstractmethod
    def journal_id(self) -> str: ...

    # Taking it, and letting it go.

    @property
    @abstractmethod
    def attached(self) -> bool:
        """Whether it can be read just now."""

    @property
    def held(self) -> bool:
        """Whether we keep other processes out."""
        return False

    @property
    def overdue(self) -> bool:
        """Whether it should be released for its upkeep, even though it is in use."""
        return False

    @property
    @abstractmethod
    def changed(self) -> bool:
        """Whether somebody else may have written since we last looked."""

    @abstractmethod
    def open(self, holder: str, patience: float, *, create: bool) -> bool:
        """Returns False if there is none, and none was to be made."""

    @abstractmethod
    def release(self, *, closing: bool = False, keep_lock: bool = False) -> None: ...

    @abstractmethod
    def abandon(self, *, unlock: bool = False) -> None:
        """Drop what an error may have spoilt. With `unlock`, leave it as a kill would."""

    def note_missing(self) -> None:  # noqa: B027
        """`open` has found nothing."""

    # Reading.

    @abstractmethod
    def news(self) -> list[Record] | None:
        """What others have appended, or None if all must be read anew."""

    @abstractmethod
    def index(self, types: Sequence[str]) -> list[Record]:
        """Start from nothing, with the events of these types, less their prompts and answers."""

    @abstractmethod
    def of_types(self, types: Sequence[str]) -> list[Record]: ...

    @abstractmethod
    def streams(self, streams: Sequence[str]) -> list[Record]: ...

    @abstractmethod
    def beginnings(self, upto: Mapping[str, int]) -> list[Record]:
        """Each stream as far as its own `seq`."""

    @abstractmethod
    def last_seq(self, stream: str) -> int: ...

    @abstractmethod
    def totals(self) -> dict[str, Totals]: ...

    @abstractmethod
    def search(self, text: str) -> dict[str, int]:
        """For each stream whose own steps hold the text, the first of them."""

    @abstractmethod
    def reader(self) -> Query: ...

    # Writing.

    @abstractmethod
    def append(self, rows: Sequence[Row]) -> None:
        """Store all of the rows or none, on disk. If this raises, either may have happened."""

    def require_writable(self) -> None:
        if self.is_read_only:
            raise ReadOnly(
                f"{self.address} or its folder is read-only, so it can only be looked at. Nothing "
                "was written. Copy it to a folder of your own, with its .wal file if it has one."
            )

    def announce_effect(self, effect: EffectBegun) -> None:  # noqa: B027
        """Tell its copies, if it can have any."""

    def effects_in_copies(
        self, tool: str, family: str, request: str
    ) -> list[tuple[str, EffectBegun]]:
        return []

    def require_erasable(self) -> None:  # noqa: B027
        """Raises if `erase` cannot be done here."""

    def foreign_tables(self) -> list[str]:
        """Those of the user's that `erase` would lose."""
        return []

    @abstractmethod
    def erase(self, keep_upto: Mapping[str, int], effects: Sequence[str]) -> None:
        """Remove these streams, but for each one's events up to a `seq`.

        `effects` are the sessions whose `effect.begun` events go too.
        """

    def require_known(self, kind: str, version: int) -> None:
        if not is_known(kind, version):
            raise JournalError(
                f"{self.address} holds an event that this release does not know: "
                f"{kind!r}, version {version}. Nothing was written. Upgrade durable-agent."
            )
