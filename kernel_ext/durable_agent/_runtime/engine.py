"""`Engine`: the parts of one journal's runtime. `Feature`: the base class of what plugs into it.

A process has one engine for each journal. The engine knows no feature by name.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from .._core import events as e
from .._core.errors import DurableAgentError, JournalError
from .._core.fold import Projection, Projections
from .._core.matching import Cell, RequestMatcher
from .._core.state import Run, SessionState, Step
from .._storage.address import Address
from . import script
from .agenda import Agenda
from .attempts import Attempts
from .bindings import Bindings
from .commit_loop import CommitLoop
from .coordinator import Coordinator
from .jobs import Jobs
from .settings import Settings, this_process
from .timers import Timers
from .transaction import Transaction
from .watchers import Watchers

F = TypeVar("F", bound="Feature")

TEARDOWN = 5.0
"""The most seconds that features get to stop when a journal is closed."""


class Ending(NamedTuple):
    """A run has ended, or its session has been archived."""

    state: SessionState
    run: Run
    record: e.Record
    ends_session: bool
    """Whether the session will have no more runs."""


class Feature:
    """The base class of drivers, effects and interceptors. An engine makes one instance of each.

    These methods keep what a feature has in memory in step with the engine. Except for `close`,
    they are called under the commit loop's lock.
    """

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine

    def is_busy(self, state: SessionState, run: Run) -> bool:
        """Whether the feature is working on the run, apart from calls and jobs."""
        return False

    def why_halted(self, state: SessionState, run: Run) -> str | None:
        """Why the feature stops the run until a person acts, if it does."""
        return None

    def why_delayed(self, state: SessionState, run: Run) -> str | None:
        """Why the feature makes the run wait for its turn, if it does."""
        return None

    def remarks(self, state: SessionState, run: Run) -> Sequence[str]:
        """Sentences to add to the reason of a waiting run."""
        return ()

    def needs_file(self) -> bool:
        """Whether other processes must be kept out of the journal's file."""
        return False

    def after_planning(self, state: SessionState, run: Run) -> None:
        """Called when planning has nothing more to do for the run."""

    def admit(self) -> bool:
        """Wake one session that was waiting for room. Returns whether there was one."""
        return False

    def on_child(self, state: SessionState, step: Step, child: SessionState, run: Run) -> None:
        """Called in the commit in which `step` starts `run`."""

    def on_end(self, ending: Ending) -> None:
        pass

    def on_takeover(self, sessions: Collection[str]) -> None:
        """Called when another process may have run these sessions since this one did."""

    def forget(self, session: str) -> None:
        """Called when this process stops driving the session."""

    def clear(self) -> None:
        """Called when this process stops driving all sessions."""

    def close(self, timeout: float) -> None:
        """Release what outlives runs, within this many seconds. Called on the closing thread."""


def projections_in(features: Iterable[type]) -> Projections:
    found = [each for each in features if issubclass(each, Projection)]
    kinds = {kind for each in found for kind in each.events}
    return {kind: [each for each in found if kind in each.events] for kind in kinds}


class Engine:
    def __init__(self, transaction: Transaction, loop: CommitLoop, settings: Settings) -> None:
        self.transaction, self.cache, self.loop = transaction, transaction.cache, loop
        self.write = transaction.write
        self.settings, self.clock, self.limits = settings, settings.clock, settings.limits
        self.coordinator = Coordinator(self.cache)
        self.agenda = Agenda()
        self.watchers = Watchers(
            self.cache, loop, lambda: self.wants_new_events, lambda: self.coordinator.on_watch()
        )
        self.timers = Timers(loop, self.clock, self.agenda.wake)
        self.bindings = Bindings(self.cache, self.agenda.lacking)
        self.jobs = Jobs(transaction, loop, self.agenda, self.bindings)
        self.attempts = Attempts(transaction, loop, self.watchers.on_activity)
        self.matcher = RequestMatcher()
        self.stops: dict[tuple[str, str], float] = {}
        """When Stop paused each run, by session and run."""
        self.features = [each(self) for each in settings.features if issubclass(each, Feature)]
        self._found: dict[type, Any] = {}
        self._defining: dict[object, list[Feature]] = {}
        self._closing = threading.RLock()

    def feature(self, kind: type[F]) -> F:
        """The first feature of this class."""
        if kind not in self._found:
            self._found[kind] = next(each for each in self.features if isinstance(each, kind))
        return cast(F, self._found[kind])

    def defining(self, method: Callable[..., object]) -> list[Feature]:
        """The features that override a method of `Feature`. The others need not be asked."""
        if method not in self._defining:
            name = method.__name__
            found = [each for each in self.features if getattr(type(each), name) is not method]
            self._defining[method] = found
        return self._defining[method]

    @property
    def path(self) -> Address:
        return self.cache.path

    @property
    def wants_new_events(self) -> bool:
        """Whether anything in this process waits for what other processes write."""
        is_watched = bool(self.watchers.listeners)
        return is_watched or bool(self.agenda.driven) or self.coordinator.needs_new_events

    # Driving sessions.

    def drive(self, session: str, asked_for: Run | None = None) -> None:
        """Start to run a session in this process, if the coordinator allows it.

        `asked_for` is the run that a person asked to continue. It is None after a mere decision,
        such as an approval.
        """
        is_gone = session in self.cache.catalog.moves.gone
        if is_gone or not self.coordinator.takes(session, asked_for):
            self._unbind(session)
            return
        self.agenda.driven.add(session)
        self.agenda.only_summary.discard(session)
        self.agenda.wake_with_children(session)

    def wake_all(self) -> None:
        driven = self.agenda.driven
        self.agenda.due |= dict.fromkeys(s for s in self.cache.catalog.sessions if s in driven)
        self.agenda.due |= dict.fromkeys(driven)

    def reconsider(self) -> None:
        """Plan all driven sessions again, because a run may be waiting for newly defined code."""
        if self.agenda.driven:
            self.loop.post(self.wake_all)

    def leave(self, session: str) -> None:
        """Stop driving a session. This is undone if the current commit fails."""
        for sessions in (self.agenda.driven, self.agenda.only_summary):
            if session in sessions:
                self.transaction.on_rollback(functools.partial(sessions.add, session))
        self.transaction.after_commit(lambda: self._unbind(session))
        self._forget(session)

    def _unbind(self, session: str) -> None:
        if session not in self.agenda.driven:
            self.bindings.forget(session)

    def _forget(self, session: str) -> None:
        self.agenda.drop(session)
        self.jobs.forget(session)
        for feature in self.defining(Feature.forget):
            feature.forget(session)

    def drop_work(self) -> None:
        """Abandon all calls and jobs, and whatever features are doing. No event is written."""
        self.attempts.abandon_all()
        self.jobs.clear()
        for feature in self.features:
            feature.clear()

    def _stop_all(self) -> None:
        self.drop_work()
        for session in list(self.agenda.driven):
            self._forget(session)
        self.timers.clear()
        self.bindings.clear()
        self.agenda.draining = False

    # What is going on. `run_status` builds on these.

    @property
    def is_idle(self) -> bool:
        """Whether no call and no job is running in this process."""
        return not (self.attempts.running or self.jobs)

    def has_calls(self, run: Run) -> bool:
        """Whether this process is running a call of the run."""
        return any(step.id in self.attempts.running for step in run.open.values())

    def is_continuing(self, state: SessionState) -> bool:
        """Whether this process or another one is running the session."""
        return self.agenda.runs(state.id) or self.coordinator.is_elsewhere(state)

    def missing_code(self, state: SessionState) -> str | None:
        """The code that the session waits for, here or in a worker."""
        if self.coordinator.is_held_elsewhere(state.id):
            return None
        if missing := self.agenda.lacking.get(state.id):
            return missing
        return None if self.agenda.runs(state.id) else self.cache.catalog.leases.lacks.get(state.id)

    def is_draining(self, state: SessionState, run: Run) -> bool:
        """Whether shutdown stops the run from starting calls."""
        return self.agenda.draining and not self.coordinator.must_finish(state, run)

    # Closing.

    def abandon(self) -> None:
        """Leave the journal as a kill would, with no exit event and no checkpoint. For tests."""

        def abandon() -> None:
            self._stop_all()
            self.cache.log.abandon(unlock=True)
            self.watchers.listeners.clear()
            self.loop.shut(dead := JournalError(f"The process that had {self.path} is dead."))
            self.watchers.end_waits(dead)

        self.loop.between(abandon)
        self.close_features(0)

    def disown(self, why: JournalError) -> None:
        """Disable the engine in a forked child, which has none of its threads."""
        self.loop.shut(why)
        self.loop.lock, self._closing = threading.RLock(), threading.RLock()

    def close_features(self, timeout: float) -> None:
        for feature in self.features:
            feature.close(timeout)

    def begin_closing(self) -> None:
        with self.loop.lock:
            self.agenda.draining = True

    def close(self, deadline: float | None = None, *, failed: bool = False) -> None:
        """Let calls finish, record that this process exited cleanly, and release the file.

        If the script has `failed`, its next execution takes over its runs.
        """
        with self._closing:
            self._close(deadline, failed)

    def _close(self, deadline: float | None, failed: bool) -> None:
        self.begin_closing()
        left = this_process.grace if deadline is None else deadline - time.monotonic()
        with contextlib.suppress(DurableAgentError):
            if not self.is_idle:
                self.watchers.wait_for(None, lambda: self.is_idle, left)
        with self.loop.lock:
            self._stop_all()
        self.close_features(min(this_process.grace, TEARDOWN))
        with contextlib.suppress(JournalError):
            if self.cache.epoch is not None:
                self.loop.call(lambda: self._sign_off(failed))
        self.loop.release_file(closing=True)
        with self.loop.lock:
            # A script that opens the journal again counts as a new script. Cells keep their runs.
            by_cells = {r: who for r, who in self.matcher.taken.items() if isinstance(who, Cell)}
            self.matcher = RequestMatcher(
                {**by_cells},
                {p: n for p, n in self.matcher.given.items() if n},
                home=self.matcher.home,
                original=self.matcher.original,
            )
            self.cache.epoch = None
            self.watchers.end_waits(JournalError(f"{self.path.name} was closed during the wait."))

    def _sign_off(self, failed: bool) -> None:
        catalog = self.cache.catalog
        if process := catalog.processes.get(self.cache.epoch or 0):
            self.coordinator.sign_off()
            results = (catalog.requests[request].results[-1] for request in process.requests)
            left = any(run in catalog.sessions[session].unfinished for session, run in results)
            if process.prompted and not (this_process.leaving or self.cache.log.is_scratch):
                script.note_closed(process.started)
            self.write(e.JOURNAL_STREAM, e.ProcessExited(left_unfinished=left or failed))
