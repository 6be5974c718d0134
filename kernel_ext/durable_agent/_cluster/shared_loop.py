"""The commit loop of a journal that other processes write to at the same time.

The outcomes of calls are committed without the journal's lock, and retried under the lock if the
server refuses them. A person's command cannot be tried twice, so its turn takes the lock first.
"""

import contextlib
import time

from .._core.errors import JournalError
from .._runtime.commit_loop import CommitLoop, Job
from .._runtime.settings import Limits
from .._storage.sharing import Conflict
from .shared_state import SharedCache, SharedTransaction

LAG = 0.03
"""The least seconds between reads of other processes' events.

People's commands are read at once.
"""


class SharedLoop(CommitLoop):
    _cache: SharedCache

    def __init__(self, transaction: SharedTransaction, limits: Limits) -> None:
        super().__init__(transaction, limits)
        self._log = log = transaction.cache.log
        self._looked_at = 0.0
        self._troubled_since = 0.0
        self._must_lock = self._will_look = False
        log.heartbeat.on_commit = self._on_commit

    @property
    def outage(self) -> JournalError | None:
        """The current storage error, if it has lasted longer than a server restart may take."""
        lasts = time.monotonic() - self._troubled_since > self._log.timeout
        return super().outage if lasts else None

    def _on_commit(self, urgent: bool) -> None:
        def look() -> None:
            self._will_look = False
            if self._log.changed and not self.has_stalled_work:
                self.post(lambda: None)

        if self.work.wants_new_events and (urgent or not self._will_look):
            self._will_look = True
            self.later(0 if urgent else LAG, look)

    def _refresh(self, jobs: list[Job], fresh: bool) -> bool:
        cache, log = self._cache, self._log
        if not log.attached:
            return self._catch_up()
        before = cache.catalog
        cache.new_events = []
        locks = self._must_lock or any(job.locks or (job.future and not job.reads) for job in jobs)
        is_due = log.has_urgent_news or (log.changed and time.monotonic() - self._looked_at >= LAG)
        is_sure = cache.loaded and cache.epoch is not None and not fresh
        new_events = False
        if is_due or not is_sure or (not locks and any(job.future for job in jobs)):
            new_events = cache.catch_up()
            self._looked_at = time.monotonic()
        if locks:
            log.lock()
            new_events = cache.catch_up() or new_events
            self._must_lock = False
        if new_events:
            self.work.on_new_events(cache.catalog is not before)
        return cache.catalog is not before

    def _turn(self, jobs: list[Job]) -> None:
        try:
            super()._turn(jobs)
        finally:
            self._log.unlock()

    def _read_again(self) -> None:
        # The conflicting event may be a cancellation. Keep the new events, because a full reload
        # would not tell the hooks about it.
        with contextlib.suppress(JournalError):
            if self._log.attached:
                self._cache.new_events += self._log.new_events() or ()
        super()._read_again()

    def _fail(self, jobs: list[Job], error: JournalError) -> None:
        if not self.trouble:
            self._troubled_since = time.monotonic()
        if not isinstance(error, Conflict):
            return super()._fail(jobs, error)
        again = [job for job in jobs if job.reads or job.future is None]
        super()._fail([job for job in jobs if job not in again], error)
        self._stalled += again
        self._must_lock, self._retry_at = True, 0
        return None
