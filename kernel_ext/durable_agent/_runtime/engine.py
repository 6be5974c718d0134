"""All that a process has for one journal. Every handle on that journal shares it."""

import atexit
import contextlib
import multiprocessing.util
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from .._cluster.lease_coordinator import LeaseCoordinator
from .._cluster.shared_loop import SharedLoop
from .._core import events as e
from .._core.errors import DurableAgentError, JournalError
from .._core.matching import Cell, RequestMatcher
from .._core.state import Run, SessionState
from .._records import journal_places
from .._storage.address import Address
from .._storage.duckdb.file_log import FileLog
from .._tools.services import catalogue
from . import identity, script
from .commit_loop import LOCK_TIMEOUT, CommitLoop, result_of
from .coordinator import Coordinator
from .ledger import Ledger, NotLoaded, catch_up_observers
from .scheduler import Scheduler

POLL = 0.25
GRACE = 10.0
"""How long approved and running calls get to finish when a journal is closed."""

TEARDOWN = 5.0

Listener = Callable[[], None]


class Engine:
    holder = f"the program {Path(sys.argv[0]).name or 'python'}"
    """How other processes are told who has the file."""
    grace = GRACE
    leaving = False
    """The process has been asked to shut down."""
    find_home: Callable[[], str] = lambda: identity.home_of(Path(sys.argv[0] or "python"))
    """Which notebook or script this is, for a journal that several share."""

    def __init__(self, path: Address) -> None:
        self.ledger = Ledger(path)
        log = self.ledger.server
        self.loop = SharedLoop(self.ledger, self, log) if log else CommitLoop(self.ledger, self)
        self.coordinator = LeaseCoordinator(self, log) if log else Coordinator(self)
        self.scheduler = Scheduler(self, self._on_activity)
        self.claims = RequestMatcher()
        self.stops: dict[tuple[str, str], float] = {}
        """When Stop paused each run, by session and run."""
        self.lost_changes: dict[str, list[e.Change]] = {}
        """By input, the changes of reused calls that could not be made again in this process."""
        self._listeners: dict[str | None, list[Listener]] = {}
        self._live: dict[str | None, list[Listener]] = {}
        self._polling = False
        self._waits: set[Future[None]] = set()
        self._closing = threading.RLock()

    @property
    def path(self) -> Address:
        return self.ledger.path

    # What the commit loop asks of us.

    @property
    def needs_file(self) -> bool:
        # While we hold the file, nobody else can mistake our open intents for a crash.
        return bool(self.scheduler.attempts.running or self.scheduler.attempts.locks)

    @property
    def has_runs(self) -> bool:
        return bool(self.scheduler.driven)

    @property
    def wants_news(self) -> bool:
        return bool(self._listeners or self.scheduler.driven or self.coordinator.needs_news)

    def on_news(self, everything: bool) -> None:
        self.coordinator.on_news(everything)

    def advance(self) -> None:
        self.scheduler.advance()
        self.coordinator.settle()
        self.ledger.evict(self._listeners)
        if self.wants_news:
            self._keep_polling()

    def on_change(self, streams: set[str] | None) -> None:
        for key in list(self._listeners) if streams is None else [None, *streams]:
            for listener in tuple(self._listeners.get(key, ())):
                listener()

    def refresh_watchers(self) -> None:
        """What a run is said to lack can change without any event."""
        with self.loop.lock:
            for session in list(self._live):
                self._on_activity(session or "")

    def _on_activity(self, session: str) -> None:
        for key in (session, *self.ledger.catalog.owners(session)):
            for listener in tuple(self._live.get(key, ())):
                listener()

    # Watching.

    def watch(self, session: str | None, listener: Listener, *, live: bool = False) -> Listener:
        """Call `listener`, which must be quick, after each change. Returns the way to stop.

        With `live`, text that streams in counts as a change too.
        """
        tables = [self._listeners, *([self._live] if live else [])]

        def stop() -> None:
            with self.loop.lock:
                for table in tables:
                    listeners = table.get(session, [])
                    if listener in listeners:
                        listeners.remove(listener)
                    if not listeners:
                        table.pop(session, None)

        with self.loop.lock:
            for table in tables:
                table.setdefault(session, []).append(listener)
            self._keep_polling()
            self.coordinator.on_watch()
        return stop

    def when(self, session: str | None, ready: Callable[[], bool]) -> Future[None]:
        """A future for the first committed state that is `ready`. Cancel it to stop looking."""
        future: Future[None] = Future()

        def load() -> None:
            self.ledger.touched.add(session or "")  # so that it is checked where it can read
            if session:
                self.ledger.state_of(session)

        def check() -> None:
            try:
                if not self.ledger.loaded:
                    if self.loop.trouble:
                        raise self.loop.trouble
                    raise NotLoaded
                if ready() and not future.done():
                    future.set_result(None)
            except NotLoaded:
                self.loop.post(load)
            except Exception as error:
                if not future.done():
                    future.set_exception(error)

        stop = self.watch(session, check)
        future.add_done_callback(lambda _: stop())
        future.add_done_callback(self._waits.discard)
        with self.loop.lock:
            self._waits.add(future)
            if self.ledger.current:
                check()
            else:
                self.loop.post(lambda: self.ledger.touched.add(session or ""))
        return future

    def wait_for(
        self, session: str | None, ready: Callable[[], bool], timeout: float | None = None
    ) -> bool:
        future = self.when(session, ready)
        try:
            result_of(future, timeout)
        except TimeoutError:
            return False
        finally:
            with self.loop.lock:
                future.cancel()
        catch_up_observers()
        return True

    def _keep_polling(self) -> None:
        if not self._polling:
            self._polling = True
            self.loop.later(POLL, self._poll)

    def _poll(self) -> None:
        """Notice what other processes write, such as an approval, without holding the file."""
        self._polling = False
        if self.wants_news:
            self._keep_polling()
            if not self.ledger.current and not self.loop.has_stalled_work:
                self.loop.post(lambda: None)

    def reconsider(self) -> None:
        """Code has been defined, which may be what a run was waiting for."""
        if self.scheduler.driven:
            self.loop.post(self.scheduler.wake_all)

    def locate(self, session: str, run: str) -> tuple[SessionState, Run]:
        state = self.ledger.state_of(session)
        return state, state.runs[run]

    def move(self, target: Path) -> None:
        """Handles, and calls in flight, go on with the journal under its new path."""

        def move() -> None:
            log = self.ledger.log
            assert isinstance(log, FileLog)
            log.database.move(target, self.holder, LOCK_TIMEOUT)
            self.ledger.forget()
            with _engines_lock:
                for key in [key for key, engine in _engines.items() if engine is self]:
                    del _engines[key]
                _engines[target] = self

        self.loop.between(move)
        self.loop.call(lambda: None)

    def become_copy_of(self, original: Path) -> None:
        """A journal that has no history takes that of another. Its runs wait to be asked for."""

        def copy() -> None:
            log = self.ledger.log
            assert isinstance(log, FileLog)
            log.database.become_copy_of(original, self.holder, LOCK_TIMEOUT)
            self.ledger.forget()

        def pause() -> None:
            reason = "This notebook is a copy. Run the cell, or resume the run, to go on here too."
            for entry in [
                each for each in self.ledger.catalog.sessions.values() if each.unfinished
            ]:
                for run in list(self.ledger.state_of(entry.id).unfinished.values()):
                    if not (run.ended or run.paused or run.pending or run.owner or entry.archived):
                        self.ledger.write(
                            entry.id, e.RunPaused(run=run.id, cause="stop", reason=reason)
                        )

        self.loop.between(copy)
        self.loop.call(pause)

    # Leaving.

    def abandon(self) -> None:
        """Leave the journal as a kill would, with nothing said and no checkpoint. For tests."""

        def abandon() -> None:
            self.scheduler.stand_down()
            self.ledger.log.abandon(unlock=True)
            self._listeners.clear()
            self.loop.shut(dead := JournalError(f"The process that had {self.path} is dead."))
            self._end_waits(dead)

        self.loop.between(abandon)
        self.scheduler.services.close(0)
        with _engines_lock:
            if _engines.get(self.path) is self:
                del _engines[self.path]

    def _end_waits(self, why: JournalError) -> None:
        for future in list(self._waits):
            if not future.done():
                future.set_exception(why)

    def begin_closing(self) -> None:
        with self.loop.lock:
            self.scheduler.draining = True

    def close(self, deadline: float | None = None, *, failed: bool = False) -> None:
        """Let calls finish, say that this process left in good order, and let the file go.

        If the script has `failed`, its next attempt takes its runs over.
        """
        with self._closing:
            self._close(deadline, failed)

    def _close(self, deadline: float | None, failed: bool) -> None:
        self.begin_closing()
        scheduler = self.scheduler
        left = self.grace if deadline is None else deadline - time.monotonic()

        def is_idle() -> bool:
            return not (scheduler.attempts.running or scheduler.hook_runner or scheduler.jobs)

        with contextlib.suppress(DurableAgentError):
            if not is_idle():
                self.wait_for(None, is_idle, left)
        with self.loop.lock:
            scheduler.stand_down()
        scheduler.services.close(min(self.grace, TEARDOWN))
        with contextlib.suppress(JournalError):
            if self.ledger.epoch is not None:
                self.loop.call(lambda: self._sign_off(failed))
        self.loop.let_go(closing=True)
        with self.loop.lock:
            # A script that opens the journal again is as a new script. Cells are still the same.
            by_cells = {r: who for r, who in self.claims.taken.items() if isinstance(who, Cell)}
            self.claims = RequestMatcher(
                {**by_cells},
                {p: n for p, n in self.claims.given.items() if n},
                home=self.ledger.home,
                original=self.claims.original,
            )
            self.ledger.epoch, self._polling = None, False
            self._end_waits(JournalError(f"{self.path.name} was closed during the wait."))

    def _sign_off(self, failed: bool) -> None:
        catalog = self.ledger.catalog
        if process := catalog.processes.get(self.ledger.epoch or 0):
            self.coordinator.sign_off()
            results = (catalog.requests[request].results[-1] for request in process.requests)
            left = any(run in catalog.sessions[session].unfinished for session, run in results)
            if process.prompted and not (Engine.leaving or self.ledger.log.is_scratch):
                script.note_closed(process.started)
            self.ledger.write(e.JOURNAL_STREAM, e.ProcessExited(left_unfinished=left or failed))


_engines: dict[Address, Engine] = {}
_engines_lock = threading.Lock()


def engine_for(path: Address) -> Engine:
    """`path` has been resolved."""
    with _engines_lock:
        if not _engines and multiprocessing.parent_process():
            multiprocessing.util.Finalize(
                None, close_at_exit, exitpriority=0
            )  # a child skips atexit
        if path not in _engines:
            _engines[path] = _moved_to(path) or Engine(path)
        engine = _engines[path]
    if engine.ledger.server and engine.ledger.epoch is None:
        # Until it writes, a kernel may learn better which notebook it has.
        engine.ledger.home = engine.claims.home = Engine.find_home()
    return engine


def _moved_to(path: Address) -> Engine | None:
    """The engine of a journal that has moved there with another notebook."""
    for key in list(_engines):
        if isinstance(key, Path) and journal_places.follow(key) == path:
            return _engines.pop(key)
    return None


def engines() -> list[Engine]:
    with _engines_lock:
        return list(_engines.values())


def _on_service_change(key: str) -> None:
    for engine in engines():
        engine.scheduler.services.retire(key)
        engine.reconsider()


catalogue.on_change = _on_service_change


def close_all(*, failed: bool = False) -> None:
    deadline = time.monotonic() + Engine.grace
    for engine in engines():
        engine.begin_closing()
    for engine in engines():
        engine.close(deadline, failed=failed)


@atexit.register
def close_at_exit() -> None:
    Engine.leaving, failed = True, script.Script.is_running and script.has_died()
    close_all(failed=failed)
    if not failed:
        script.note_ended_well()


def _disown() -> None:
    """A forked child has none of our threads, and must not close its parent's files."""
    global _engines, _engines_lock
    for engine in _engines.values():
        engine.loop.shut(
            JournalError(
                f"This handle on {engine.path} belongs to the process that forked this one. "
                "Nothing was written. Open the journal again here."
            )
        )
        engine.loop.lock, engine._closing = threading.RLock(), threading.RLock()
    _inherited.append(_engines)
    _engines, _engines_lock = {}, threading.Lock()


_inherited: list[object] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
