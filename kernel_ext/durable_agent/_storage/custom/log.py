"""The `Log` on a user's `Store`. As with a file, only one process has it locked at a time."""

import contextlib
import logging
import time
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..._core.errors import InvalidInput, JournalBusy, JournalDamaged, JournalError
from ..._core.events import Record
from ..._secrets.masking import mask
from ..address import OwnStore
from ..log import Log, Query, Totals
from ..rows import Row, decode_rows
from ..store import Store
from . import entries
from .history import History
from .mirror import Mirror

TRY_AGAIN = 0.02


class StoreLog(Log):
    def __init__(self, address: OwnStore) -> None:
        super().__init__()
        self._address, self._history = address, History()
        self._locked: Store | None = None
        """The `Store` object that took the lock. Re-running a cell may have created a newer one."""
        self._attached = False
        self._rows_delivered: int | None = None
        """The number of rows that the runtime has already been given."""
        self._mirror: Mirror | None = None

    @property
    def address(self) -> OwnStore:
        return self._address

    @property
    def journal_id(self) -> str:
        return self._history.journal

    @property
    def attached(self) -> bool:
        return self._attached

    @property
    def held(self) -> bool:
        return self._locked is not None

    @property
    def changed(self) -> bool:
        if self._attached:
            return False
        history = self._history
        try:
            return self._read(history.last_number) != history.last
        except JournalError:
            return True

    @contextlib.contextmanager
    def _using(self, doing: str) -> Iterator[Store]:
        store = self._address.store if self._locked is None else self._locked
        if store is None:
            raise JournalError(
                f"The journal {self._address} is in a Store, which only the code that makes that "
                "Store can open. Start its notebook or program."
            )
        try:
            with self._address.in_use:
                yield store
        except (Exception, SystemExit) as error:
            cause = mask(f"{type(error).__name__}: {error}").rstrip(".")
            raise JournalError(f"Cannot {doing} the journal {self._address}: {cause}.") from error

    def _read(self, start: int) -> list[str]:
        with self._using("read") as store:
            return list(store.read(start))

    # Opening and releasing.

    def open(self, holder: str, timeout: float, *, create: bool) -> bool:
        deadline = time.monotonic() + timeout
        while not self.held:
            with self._using("lock") as store:
                self._locked = store if store.acquire() else None
            if not self.held and time.monotonic() >= deadline:
                raise JournalBusy(
                    f"{self._address} is in use by another process. Nothing was written. "
                    "Wait for it to finish."
                )
            time.sleep(0 if self.held else TRY_AGAIN)
        self._catch_up()
        self._attached = True
        return True

    def release(self, *, closing: bool = False, keep_lock: bool = False) -> None:
        self._attached = False
        if self.held and not keep_lock:
            try:
                with self._using("unlock") as store:
                    store.release()
            except JournalError as error:
                logging.getLogger("durable_agent").warning("%s", error)
            self._locked = None
        if closing:
            self._drop_mirror()

    def abandon(self, *, unlock: bool = False) -> None:
        self.release(closing=unlock, keep_lock=not unlock)

    def _catch_up(self) -> None:
        known = self._history
        texts = self._read(known.last_number)
        if texts[: len(known.last)] == known.last:
            self._extend(known, texts[len(known.last) :])
        else:
            found = History()
            self._extend(found, self._read(0))
            if found.journal != known.journal or found.purges <= known.purges:
                self._accept_the_loss()
            self._start_from(found)
        self.last_epoch = self._history.rows[-1].epoch if self._history.rows else 0

    def _extend(self, history: History, texts: Iterable[str]) -> None:
        for text in texts:
            try:
                entry = entries.read(text, ChainMap({}, history.values))
            except entries.NewerFormat:
                raise JournalError(
                    f"{self._address} has a newer format than this release's. "
                    "Nothing was written. Upgrade durable-agent."
                ) from None
            if entry is None or not history.is_next(entry):
                fault = "is not as it was written" if entry is None else "is missing or misplaced"
                raise JournalDamaged(
                    f"{self._address} is damaged: entry {len(history.commits)} {fault}. It was not "
                    "changed. Restore it from a copy, and test its Store with check_store()."
                )
            for kind in {(row.type, row.version) for row in entry.rows}:
                if kind not in entry.skippable:
                    self.require_known(*kind)
            history.add(entry, text)

    def _accept_the_loss(self) -> None:
        if not self.accepting:
            raise JournalDamaged(
                f"{self._address} no longer has entry {self._history.last_number}: it was rolled "
                "back, emptied or replaced. It was not changed. Calls that it does not show may "
                "have been made. Restore it, or accept it, with its runs paused: `%agent accept` "
                "or Journal(store, accept=True)."
            )
        self.accepted = True

    def _start_from(self, history: History) -> None:
        self._history, self._rows_delivered = history, None
        self._drop_mirror()

    # Reading.

    def new_events(self) -> list[Record] | None:
        delivered, self._rows_delivered = self._rows_delivered, len(self._history.rows)
        return None if delivered is None else _records(self._history.rows[delivered:])

    def index(self, types: Sequence[str]) -> list[Record]:
        self._rows_delivered = len(self._history.rows)
        return self.of_types(types)

    def of_types(self, types: Sequence[str]) -> list[Record]:
        wanted = set(types)
        return _records(row for row in self._history.rows if row.type in wanted)

    def streams(self, streams: Sequence[str]) -> list[Record]:
        return _records(row for stream in streams for row in self._stream(stream))

    def beginnings(self, upto: Mapping[str, int]) -> list[Record]:
        return _records(row for s, seq in upto.items() for row in self._stream(s) if row.seq <= seq)

    def last_seq(self, stream: str) -> int:
        return rows[-1].seq if (rows := self._stream(stream)) else 0

    def _stream(self, stream: str) -> list[Row]:
        return self._history.streams.get(stream, [])

    def totals(self) -> dict[str, Totals]:
        return self._mirrored().totals()

    def search(self, text: str) -> dict[str, int]:
        return self._mirrored().search(text)

    def reader(self) -> Query:
        return self._mirrored().reader()

    def _mirrored(self) -> Mirror:
        self._mirror = self._mirror or Mirror()
        self._mirror.catch_up(self._history.rows)
        return self._mirror

    def _drop_mirror(self) -> None:
        mirror, self._mirror = self._mirror, None
        if mirror and not self.readers:
            mirror.close()

    # Writing.

    def append(self, rows: Sequence[Row]) -> None:
        entry, text = self._history.draft(rows)
        with self._using("write to") as store:
            store.append(entry.number, text)
        self._history.add(entry, text)
        self._rows_delivered = len(self._history.rows)
        self.last_epoch = rows[-1].epoch
        self.accepted = False

    def require_erasable(self) -> None:
        if not hasattr(self._locked, "replace"):
            raise InvalidInput(
                f"The Store of {self._address} has no replace(entries), which a purge needs. "
                "Nothing was erased."
            )

    def erase(self, keep_upto: Mapping[str, int], effects: Sequence[str]) -> None:
        kept, texts = History(self.journal_id, self._history.purges + 1), []
        for rows in self._history.without(keep_upto, effects):
            kept.add(*kept.draft(rows))
            texts += kept.last
        with self._using("rewrite") as store:
            store.replace(texts)  # type: ignore[attr-defined]
        self._start_from(kept)


def _records(rows: Iterable[Row]) -> list[Record]:
    return decode_rows([*rows])
