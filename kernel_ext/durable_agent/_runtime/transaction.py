"""The events of the next commit, and what must happen if that commit succeeds or fails.

`write` folds an event into the cache at once, so that an outcome and the next intent can share a
commit.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

from .._core import events as e
from .._core.errors import JournalError
from .._storage.rows import Row, encode_row
from . import identity, script
from .event_cache import EventCache

observers: list[Callable[[EventCache, list[e.Record]], None]] = []
"""Callbacks that get the records of each commit. They run on the commit loop, and must be quick."""
backlogs: list[Callable[[], None]] = []
"""Functions that wait briefly for work that an observer has passed to its own thread."""
failpoints_armed: list[Callable[["Transaction"], None]] = []
"""Failpoint callbacks. They run just before each commit, and may kill the process."""


def catch_up_observers() -> None:
    for wait in tuple(backlogs):
        wait()


class Transaction:
    def __init__(self, cache: EventCache, clock: Callable[[], float]) -> None:
        self.cache, self._log, self._clock = cache, cache.log, clock
        self.by: str | None = None
        """In a shared journal, the person whose command is being carried out."""
        self.commits = 0
        self._rows: list[Row] = []
        self._after_commit: list[Callable[[], None]] = []
        self._on_rollback: list[Callable[[], object]] = []

    def person(self) -> str | None:
        """Who to name in the events of this process's commands. Only a shared journal has names."""
        return None

    def _presence(self) -> e.Presence | None:
        return None

    def register_process(self) -> int:
        """Write `ProcessStarted` if this process has no epoch yet. Returns the epoch."""
        cache = self.cache
        if cache.epoch is None:
            self._log.require_writable()
            cache.process = replace(
                identity.process_started(self._log.journal_id, self._presence()),
                script=script.name_for(cache.path),
                command=script.command(),
            )
            cache.epoch = max(cache.catalog.processes, default=0) + 1
            self.write(e.JOURNAL_STREAM, cache.process)
        return cache.epoch

    def write(self, stream: str, event: e.Event) -> e.Record:
        cache = self.cache
        if stream in cache.catalog.moves.gone and not isinstance(event, e.SessionArchived):
            cache.catalog.require_here(stream)
        epoch = cache.epoch or self.register_process()
        if self.by and hasattr(event, "by"):
            event = replace(event, by=self.by)  # type: ignore[call-arg]
        # A fork's `seq` continues from its parent's, so its whole history has a single order.
        last = event.upto if isinstance(event, e.SessionCreated) else cache.last_seq(stream)
        record, row = encode_row(stream, last + 1, self._microseconds(), epoch, event)
        self._rows.append(row)
        try:
            cache.stage(record)
        except Exception as error:  # what is staged must not be committed
            raise JournalError(f"A change could not be stored ({error!r}).") from error
        if isinstance(record.event, e.EffectBegun):
            self._log.announce_effect(record.event)
        return record

    def _microseconds(self) -> int:
        return int(self._clock() * 1_000_000)

    def after_commit(self, action: Callable[[], None]) -> None:
        self._after_commit.append(action)

    def on_rollback(self, action: Callable[[], object]) -> None:
        self._on_rollback.append(action)

    def commit(self) -> list[Callable[[], None]]:
        """Store the staged events. Returns the callbacks to run after the commit."""
        actions, records = self._after_commit, self.cache.staged
        if records and not self._log.is_scratch:
            for failpoint in failpoints_armed:
                failpoint(self)
            actions[:0] = [functools.partial(each, self.cache, records) for each in observers]
        if records:
            self._append(self._rows)
            self.commits += 1
        self._clear()
        return actions

    def _append(self, rows: list[Row]) -> None:
        self._log.append(rows)

    def _clear(self) -> None:
        self.cache.staged, self._rows, self._after_commit, self._on_rollback = [], [], [], []

    def commit_only(self, count: int, last: e.Event) -> None:
        """Commit only the first `count` staged events, and then `last` on the journal's stream.

        The process must end after this.
        """
        cache, stream = self.cache, e.JOURNAL_STREAM
        dropped = (record.seq for record in cache.staged[count:] if record.stream == stream)
        seq = next(dropped, cache.last_seq(stream) + 1)
        _, row = encode_row(stream, seq, self._microseconds(), cache.epoch or 0, last)
        self._log.append([*self._rows[:count], row])

    def rollback(self) -> None:
        """Drop all state.

        A commit that raised may still have happened, and only the file shows it.
        """
        for action in reversed(self._on_rollback):
            action()
        self._clear()
        self.cache.forget()
        self._log.abandon()
