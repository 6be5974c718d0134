"""The one thread that writes to a journal.

Each turn takes every job that is waiting, lets the scheduler act on the result, and commits once.
So sessions share commits, and an interrupt in the user's thread can never land inside one.
"""

import heapq
import itertools
import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from .._core.errors import DurableAgentError, InvalidInput, JournalBusy, JournalError
from .ledger import Ledger, NotLoaded

T = TypeVar("T")

PATIENCE = 3.0
"""How long to wait for another process. Longer than that process lingers."""
LINGER = 0.4
"""How long the file is kept after a commit, in case another follows."""
RETRY = 0.5

log = logging.getLogger("durable_agent")


class Work(Protocol):
    @property
    def holder(self) -> str: ...

    @property
    def needs_file(self) -> bool: ...

    def on_news(self) -> None:
        """Another process has written, or the state has been read anew."""

    def advance(self) -> None: ...

    def on_change(self, streams: set[str] | None) -> None:
        """None stands for all of them."""


@dataclass(frozen=True, slots=True)
class _Job:
    action: Callable[[], Any]
    future: Future[Any] | None = None
    """Without one, nobody waits, and the job is tried until its commit succeeds."""
    create: bool = False
    alone: bool = False
    """It replaces the file, so it comes between commits, and all is read anew afterwards."""


def result_of(future: Future[T], timeout: float | None = None) -> T:
    """Wait in slices, because on Windows an endless wait cannot be interrupted."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while not future.done() and (left := deadline - time.monotonic()) > 0:
        wait([future], min(left, 0.25))
    return future.result(0)


class CommitLoop:
    def __init__(self, ledger: Ledger, work: Work) -> None:
        self.lock = threading.RLock()
        self.trouble: JournalError | None = None
        """Why work in the background cannot be stored just now."""
        self.readers: set[object] = set()
        """Users' queries in progress."""
        self._ledger, self._work = ledger, work
        self._inbox: queue.SimpleQueue[_Job | tuple[float, Callable[[], None]]] = (
            queue.SimpleQueue()
        )
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._stalled: list[_Job] = []
        self._retry_at = 0.0
        self._release_at = 0.0
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._closing = False

    # For any thread.

    def call(self, action: Callable[[], T], *, create: bool = False) -> T:
        """Run `action` on the loop, and return once what it wrote is on disk."""
        if threading.current_thread() is self._thread:
            raise InvalidInput("Validators and migrations cannot use the journal that runs them.")
        future: Future[T] = Future()
        self._put(_Job(action, future, create))
        return result_of(future)

    def alone(self, action: Callable[[], None]) -> None:
        future: Future[None] = Future()
        self._put(_Job(action, future, alone=True))
        result_of(future)

    def between(self, action: Callable[[], None]) -> None:
        """Run `action` on the loop between two commits, without taking the file for it."""
        done: Future[None] = Future()

        def run() -> None:
            try:
                action()
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(None)

        self.later(0, run)
        result_of(done)

    @property
    def has_stalled_work(self) -> bool:
        return bool(self._stalled)

    def read(self, question: Callable[[], T]) -> T:
        """Look at committed state, going to the file only if memory cannot answer."""
        with self.lock:
            if self._ledger.current or threading.current_thread() is self._thread:
                try:
                    return question()
                except NotLoaded:
                    pass
        return self.call(question)

    def post(self, action: Callable[[], object]) -> None:
        self._put(_Job(action))

    def later(self, delay: float, action: Callable[[], None]) -> None:
        """Run `action` on the loop without taking the file. To write, it must `post`."""
        self._put((time.monotonic() + delay, action))

    def let_go(self, *, closing: bool = False) -> None:
        """Release the file now if nothing needs it. With `closing`, the thread ends too."""

        def release() -> None:
            self._release_at, self._closing = 0, closing
            if closing:
                self._timers, self._stalled, self.trouble = [], [], None
            self._release_if_idle()

        if self._thread is not None:
            self.between(release)

    def _put(self, item: _Job | tuple[float, Callable[[], None]]) -> None:
        with self._starting:
            self._inbox.put(item)
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="durable-agent", daemon=True)
                self._thread = thread
                thread.start()

    # On the loop's thread.

    def _run(self) -> None:
        self._ledger.owner = threading.get_ident()
        while True:
            try:
                jobs = self._gather()
                for alone, batch in itertools.groupby(jobs, lambda job: job.alone):
                    self._turn(list(batch), alone)
                while self._timers and self._timers[0][0] <= time.monotonic():
                    with self.lock:
                        heapq.heappop(self._timers)[2]()
                self._release_if_idle()
            except Exception:
                log.exception("Unexpected error in the commit loop")
            with self._starting:
                idle = not (self._timers or self._stalled or self._ledger.log.database.held)
                if self._closing and idle and self._inbox.empty():
                    self._thread, self._closing, self._ledger.owner = None, False, None
                    return

    def _gather(self) -> list[_Job]:
        due = [self._timers[0][0]] if self._timers else []
        due += [self._retry_at] if self._stalled else []
        due += [self._release_at] if self._may_release else []
        jobs: list[_Job] = []
        try:
            item = self._inbox.get(timeout=max(min(due) - time.monotonic(), 0) if due else None)
            while True:
                if isinstance(item, _Job):
                    jobs.append(item)
                else:
                    heapq.heappush(self._timers, (item[0], next(self._order), item[1]))
                item = self._inbox.get_nowait()
        except queue.Empty:
            pass
        if self._stalled and (jobs or time.monotonic() >= self._retry_at):
            jobs, self._stalled = self._stalled + jobs, []
        return jobs

    def _turn(self, jobs: list[_Job], alone: bool) -> None:
        ledger, database = self._ledger, self._ledger.log.database
        fresh = not database.attached
        try:
            if fresh:
                patience = PATIENCE if any(job.future for job in jobs) else 0
                database.open(self._work.holder, patience, create=any(job.create for job in jobs))
        except JournalError as error:
            with self.lock:
                self._fail(jobs, error)
            return
        with self.lock:
            try:
                everything = fresh and self._catch_up()
                results = [self._perform(job) for job in jobs]
                if alone:
                    ledger.forget()
                    everything = self._catch_up()
                self._work.advance()
                if ledger.staged:
                    self._release_at = time.monotonic() + LINGER
                elif fresh:
                    self._release_at = time.monotonic() + LINGER / 8
                waiting = ledger.commit()
            except Exception as error:
                ledger.rollback()
                self._fail(jobs, _as_journal_error(error))
                return
            everything |= self.trouble is not None
            self.trouble, touched, ledger.touched = None, ledger.touched, set()
            for action in [*waiting, *results]:
                try:
                    action()
                except Exception:
                    log.exception("Unexpected error after a commit")
            self._work.on_change(None if everything else touched)

    def _catch_up(self) -> bool:
        if not self._ledger.log.database.attached:
            self._ledger.forget()
            self._ledger.log.note_missing()
        news = self._ledger.catch_up()
        if news:
            self._work.on_news()
        return news

    def _perform(self, job: _Job) -> Callable[[], None]:
        """Returns the way to tell whoever waits."""
        future, before = job.future, self._ledger.staged
        try:
            result = job.action()
        except Exception as error:
            # A job refuses before it writes. If not, its half of a change must not be committed.
            if self._ledger.staged != before or type(error) is JournalError:
                raise
            refusal = error
            if future is None and not isinstance(error, DurableAgentError):
                log.exception("Unexpected error in the runtime")
            return lambda: future.set_exception(refusal) if future else None
        return lambda: future.set_result(result) if future else None

    def _fail(self, jobs: list[_Job], error: JournalError) -> None:
        for job in jobs:
            if job.future:
                job.future.set_exception(error)
        self._stalled += [job for job in jobs if job.future is None]
        self._retry_at = time.monotonic() + RETRY
        if not isinstance(error, JournalBusy):
            self.trouble = error
            self._work.on_change(None)

    @property
    def _may_release(self) -> bool:
        return self._ledger.log.database.held and not (self.readers or self._work.needs_file)

    def _release_if_idle(self) -> None:
        database = self._ledger.log.database
        if self._may_release and time.monotonic() >= self._release_at:
            with self.lock:
                self._ledger.log.release(closing=self._closing)
        elif self._closing and not database.held:
            with self.lock:
                database.abandon()
        elif database.attached and not self.readers and database.overdue:
            with self.lock:
                self._ledger.log.release(keep_lock=True)  # the next turn attaches again


def _as_journal_error(error: Exception) -> JournalError:
    if isinstance(error, JournalError):
        return error
    wrapped = JournalError(f"A change could not be stored ({type(error).__name__}: {error}).")
    wrapped.__cause__ = error
    return wrapped
