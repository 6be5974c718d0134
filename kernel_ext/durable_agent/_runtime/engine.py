"""The engine, which ties together one journal's ledger, commit loop, scheduler and coordinator.

A process has one engine for each journal, and all handles on that journal share it.
It also lets callers watch and wait for changes, moves or copies the file, and closes it at exit.
"""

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
"""Seconds that approved and running calls get to finish when a journal is closed."""

TEARDOWN = 5.0
"""The most seconds that services get to stop when a journal is closed."""

Listener = Callable[[], None]


class Engine:
    holder = f"the program {Path(sys.argv[0]).name or 'python'}"
    """The description of this process that other processes see while it has the file."""
    grace = GRACE
    leaving = False
    """Whether the process has been asked to shut down."""
    find_home: Callable[[], str] = lambda: identity.home_of(Path(sys.argv[0] or "python"))
    """Identifies this notebook or script, for a journal that several of them share."""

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
        """By input, the changes made by reused calls that this process could not apply again."""
        self._listeners: dict[str | None, list[Listener]] = {}
        self._live: dict[str | None, list[Listener]] = {}
        self._polling = False
        self._waits: set[Future[None]] = set()
        self._closing = threading.RLock()

    @property
    def path(self) -> Address:
        return self.ledger.path

    # The `Work` protocol, which the commit loop calls.

    @property
    def needs_file(self) -> bool:
        # While this process has the file, no other can mistake its open intents for a crash.
        return bool(self.scheduler.attempts.running or self.scheduler.attempts.locks)

    @property
    def has_runs(self) -> bool:
        return bool(self.scheduler.driven)

    @property
    def wants_new_events(self) -> bool:
        return bool(self._listeners or self.scheduler.driven or self.coordinator.needs_new_events)

    def on_new_events(self, everything: bool) -> None:
        self.coordinator.on_new_events(everything)

    def advance(self) -> None:
        self.scheduler.advance()
        self.coordinator.settle()
        self.ledger.evict(self._listeners)
        if self.wants_new_events:
            self._keep_polling()

    def on_change(self, streams: set[str] | None) -> None:
        for key in list(self._listeners) if streams is None else [None, *streams]:
            for listener in tuple(self._listeners.get(key, ())):
                listener()

    def refresh_watchers(self) -> None:
        """Notify live watchers. The code that a run lacks can change without any event."""
        with self.loop.lock:
            for session in list(self._live):
                self._on_activity(session or "")

    def _on_activity(self, session: str) -> None:
        for key in (session, *self.ledger.catalog.owners(session)):
            for listener in tuple(self._live.get(key, ())):
                listener()

    # Watching.

    def watch(self, session: str | None, listener: Listener, *, live: bool = False) -> Listener:
        """Call `listener` after each change. Returns a function that stops the calls.

        The listener must be quick. With `live`, streamed text also counts as a change.
        """
        tables = [self._listeners, self._live] if live else [self._listeners]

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
        """A future that completes once `ready()` is true of committed state. Cancel it to stop."""
        future: Future[None] = Future()

        def load() -> None:
            # So that `check` runs on the loop, which can read the file.
            self.ledger.touched.add(session or "")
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
        if self.wants_new_events:
            self._keep_polling()
            if not self.ledger.current and not self.loop.has_stalled_work:
                self.loop.post(lambda: None)

    def reconsider(self) -> None:
        """Plan all driven sessions again, because a run may be waiting for newly defined code."""
        if self.scheduler.driven:
            self.loop.post(self.scheduler.wake_all)

    def locate(self, session: str, run: str) -> tuple[SessionState, Run]:
        state = self.ledger.state_of(session)
        return state, state.runs[run]

    def move(self, target: Path) -> None:
        """Move the journal's file. Handles and running calls continue with the new path."""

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
        """Copy another journal's history into this empty one.

        The copied runs wait to be resumed.
        """

        def copy() -> None:
            log = self.ledger.log
            assert isinstance(log, FileLog)
            log.database.become_copy_of(original, self.holder, LOCK_TIMEOUT)
            self.ledger.forget()

        def pause() -> None:
            reason = "This notebook is a copy. Run the cell, or resume the run, to go on here too."
            unfinished = [each for each in self.ledger.catalog.sessions.values() if each.unfinished]
            for entry in unfinished:
                for run in list(self.ledger.state_of(entry.id).unfinished.values()):
                    if not (run.ended or run.paused or run.pending or run.owner or entry.archived):
                        self.ledger.write(
                            entry.id, e.RunPaused(run=run.id, cause="stop", reason=reason)
                        )

        self.loop.between(copy)
        self.loop.call(pause)

    # Closing.

    def abandon(self) -> None:
        """Leave the journal as a kill would, with no exit event and no checkpoint. For tests."""

        def abandon() -> None:
            self.scheduler.stop_all()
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
        """Let calls finish, record that this process exited cleanly, and release the file.

        If the script has `failed`, its next execution takes over its runs.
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
            scheduler.stop_all()
        scheduler.services.close(min(self.grace, TEARDOWN))
        with contextlib.suppress(JournalError):
            if self.ledger.epoch is not None:
                self.loop.call(lambda: self._sign_off(failed))
        self.loop.release_file(closing=True)
        with self.loop.lock:
            # A script that opens the journal again counts as a new script. Cells keep their runs.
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
    """The journal's engine, which is created on first use. `path` must already be resolved."""
    with _engines_lock:
        if not _engines and multiprocessing.parent_process():
            # A child of multiprocessing does not run atexit handlers.
            multiprocessing.util.Finalize(None, close_at_exit, exitpriority=0)
        if path not in _engines:
            _engines[path] = _moved_to(path) or Engine(path)
        engine = _engines[path]
    if engine.ledger.server and engine.ledger.epoch is None:
        # Until its first write, a kernel may still find out more exactly which notebook it runs.
        engine.ledger.home = engine.claims.home = Engine.find_home()
    return engine


def _moved_to(path: Address) -> Engine | None:
    """The engine of a journal that has moved to `path` together with its notebook."""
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
    failed = script.Script.is_running and script.has_died()
    Engine.leaving = True
    close_all(failed=failed)
    if not failed:
        script.note_ended_well()


def _disown() -> None:
    """Disable the engines in a forked child, which has none of their threads.

    The child keeps references to them, because it must not close its parent's files.
    """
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
