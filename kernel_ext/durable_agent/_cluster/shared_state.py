"""The cache and the transaction of a journal that other processes write to at the same time."""

from collections import ChainMap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._core import events as e
from .._core import leases
from .._core.catalog import CATALOG_EVENTS
from .._core.fold import Projections
from .._core.state import SessionState
from .._runtime import identity
from .._runtime.event_cache import EventCache
from .._runtime.settings import Limits
from .._runtime.transaction import Transaction
from .._storage.log import Log
from .._storage.rows import Row
from .._storage.sharing import CommitConditions, WakeUp

if TYPE_CHECKING:
    from .._storage.postgres.log import PostgresLog


class SharedCache(EventCache):
    log: "PostgresLog"

    def __init__(self, log: Log, projections: Projections, limits: Limits) -> None:
        super().__init__(log, projections, limits)
        self.new_events: list[e.Record] = []
        """The records of other processes that were read in this turn."""

    def catch_up(self) -> bool:
        self.log.loaded = ChainMap[str, Any](self._streams, self._shared)
        return super().catch_up()

    def _take_in(self, new_events: list[e.Record]) -> None:
        super()._take_in(new_events)
        self.new_events += new_events

    def _fold(self, record: e.Record) -> None:
        if type(record.event) in CATALOG_EVENTS:
            for session in self.catalog.leases.concerned(record):
                self.touched.update([session, *self.catalog.owners(session)])
        super()._fold(record)

    def allowed(self, state: SessionState) -> list[str]:
        return [*state.allowed]  # the database decides who may write


def server_of(cache: EventCache) -> "PostgresLog | None":
    """The journal's log, if it is on a shared server."""
    return cache.log if isinstance(cache, SharedCache) else None


class SharedTransaction(Transaction):
    """A commit that the server refuses if something that it relies on has changed."""

    cache: SharedCache

    def __init__(self, cache: SharedCache, clock: Callable[[], float]) -> None:
        super().__init__(cache, clock)
        self.home: str | None = None
        """The label of this process's notebook or script."""
        self.is_worker = False
        self.created: set[str] = set()
        """The sessions that the commit creates."""
        self.relied_on: set[str] = set()
        """The streams that the commit depends on but does not write to."""
        self.wake_ups: list[WakeUp] = []
        """The messages that the commit sends to the job queue."""

    def person(self) -> str:
        return identity.person(self.cache.log.role)

    def _presence(self) -> e.Presence:
        beat, silence = self.cache.log.enlist()
        return e.Presence(
            beat=beat,
            silence=silence,
            machine=identity.machine(),
            home=self.home,
            worker=self.is_worker,
        )

    def write(self, stream: str, event: e.Event) -> e.Record:
        if isinstance(event, e.SessionCreated):
            self.created.add(stream)
        return super().write(stream, event)

    def _append(self, rows: list[Row]) -> None:
        self.cache.log.append(rows, self._conditions())

    def _clear(self) -> None:
        super()._clear()
        self.created, self.relied_on, self.wake_ups = set(), set(), []

    def _conditions(self) -> CommitConditions:
        records = self.cache.staged
        topics = [leases.topics(record.event) for record in records]
        streams = {record.stream for record in records} - {e.JOURNAL_STREAM}
        watched = {
            leases.EVERYTHING,
            *streams,
            *self.relied_on,
            *(topic for some in topics for topic in some),
        }
        # This is the fence: a process that declares this one lost writes an event with this topic.
        watched.update(
            leases.process_topic(epoch) for epoch in {record.epoch for record in records}
        )
        for stream in streams:
            watched.update(self.cache.catalog.owners(stream))
        # The sooner other processes learn of a decision, the fewer of their commits are refused.
        urgent = any(
            getattr(record.event, "by", None) or isinstance(record.event, e.ProcessLost)
            for record in records
            if record.stream not in self.created
        )
        return CommitConditions(topics, watched, self.wake_ups, urgent)
