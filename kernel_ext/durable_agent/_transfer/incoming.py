"""Builds the single commit that adds another journal's history, for an import or a move.

The events keep their original times, and observers must not see them as new. So they bypass
`EventCache.write`.
"""

import itertools
import time
from collections.abc import Callable, Container, Iterable

from .._core import events as e
from .._core.errors import JournalError
from .._runtime import identity
from .._runtime.engine import Engine
from .._runtime.event_cache import EventCache
from .._storage.rows import Row, encode_row


def between_commits(engine: Engine, write: Callable[[], None]) -> None:
    """Call `write` between two commits.

    The journal is created first if necessary, and is read again afterwards.
    """

    def alone() -> None:
        if engine.cache.staged:
            raise JournalError("Another user has just written. Nothing was added. Try again.")
        write()

    engine.loop.call(lambda: None, create=True)
    engine.loop.alone(alone)


def free_name(wanted: str, word: str, taken: Container[str]) -> str:
    others = (f"{wanted}-{word}-{number}" for number in itertools.count(1))
    return next(name for name in itertools.chain([wanted], others) if name not in taken)


class Arrival:
    """The records to add.

    They are written as if by processes of this user that have since ended.
    """

    def __init__(self, cache: EventCache) -> None:
        self.records: list[e.Record] = []
        self._cache, self._now = cache, time.time()
        self._epochs = itertools.count(max(cache.catalog.processes, default=0) + 1)
        self._seqs = itertools.count(cache.log.last_seq(e.JOURNAL_STREAM) + 1)
        self.epoch = self.stand_in()

    def stand_in(self, home: str | None = None) -> int:
        """Record the start of a placeholder process, and return its epoch."""
        epoch, user = next(self._epochs), identity.user_mark(self._cache.log.journal_id)
        presence = e.Presence(home=home) if home else None
        self.note(
            e.ProcessStarted(pid=0, born=self._now, host="", user=user, presence=presence), epoch
        )
        return epoch

    def note(self, event: e.Event, epoch: int | None = None) -> None:
        """Add an event to the journal's own stream."""
        seq = next(self._seqs)
        self.records.append(e.Record(e.JOURNAL_STREAM, seq, self._now, epoch or self.epoch, event))

    def follow(self, last: e.Record, events: Iterable[e.Event]) -> None:
        """Add events to a stream, after its record `last`."""
        for seq, event in enumerate(events, last.seq + 1):
            self.records.append(e.Record(last.stream, seq, self._now, self.epoch, event))

    def note_effects(self, effects: Iterable[e.Record]) -> None:
        known = {record.event for record in self._cache.log.of_types([e.EffectBegun.TYPE])}
        for record in effects:
            if record.event not in known:
                self.note(record.event)

    def close(self) -> list[Row]:
        # The last row has the first new epoch. So a server refuses all the rows if another process
        # has just taken that epoch.
        self.note(e.ProcessExited(left_unfinished=False))
        return [
            encode_row(r.stream, r.seq, round(r.at * 1e6), r.epoch, r.event)[1]
            for r in self.records
        ]
