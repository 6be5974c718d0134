"""A worker's coordinator.

It keeps a session's lease from a job's start until the session is idle.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._core import events as e
from .._core.errors import InvalidInput
from .._core.leases import session_of
from .._core.state import Run, SessionState
from .._features.children import ownership
from . import wake_ups
from .lease_coordinator import LeaseCoordinator
from .wake_ups import is_handed, root_of, subject

if TYPE_CHECKING:
    from .._runtime.engine import Engine
    from .._storage.postgres.log import PostgresLog

LACKING = (5.0, 3600.0)
"""The minimum and maximum seconds before a job is queued again, if this worker lacks its code."""


class WorkerCoordinator(LeaseCoordinator):
    needs_new_events = True

    def __init__(self, engine: "Engine", log: "PostgresLog") -> None:
        super().__init__(engine, log)
        self._visits: dict[str, list[Callable[[], None]]] = {}
        """By session, the callbacks that finish its queue jobs."""
        self._arriving: set[str] = set()
        """Sessions with a new job, until it is decided under the lock whether to take the lease."""
        self.on_lost: Callable[[e.Presence], None] = lambda presence: None

    def visit(self, session: str, finish: Callable[[], None]) -> None:
        """Start work on a session for a queue job. Safe to call from any thread.

        `finish` is called once any remaining work is covered by another queue message.
        """

        def begin() -> None:
            visits = self._visits.setdefault(session, [])
            if finish not in visits:
                visits.append(finish)
            if session in self._ledger.catalog.sessions:
                self._arriving.add(session)
                self._engine.scheduler.drive(session)

        self._engine.loop.post(begin, locks=True)

    def wake_the_lacking(self) -> None:
        """Queue the sessions that lacked code again, because this worker may have that code."""
        for session in [*self._ledger.catalog.leases.lacks]:
            if wake_up := wake_ups.for_session(self._ledger, session):
                state = self._ledger.state_of(wake_up.session)
                if run := subject(state):
                    self.hand_over(state, run)

    def claims(self, session: str, asked_for: Run | None) -> bool:
        state = self._ledger.state_of(session)
        if (run := asked_for or subject(state)) is None:
            return False
        if run.owner and root_of(self._ledger, state, run)[1] is not run:
            return super().claims(session, asked_for)
        if asked_for:
            self.hand_over(state, run)
        return self.keeps(state)

    def _adopt(self, state: SessionState, run: Run) -> None:
        is_called = run.owner and not self._ledger.state_of(run.owner[0]).step(run.owner[1]).child
        if is_called and (state.id, run.id) not in self._ledger.catalog.leases.handed:
            self.hand_over(state, run)

    def is_own(self, state: SessionState, run: Run) -> bool:
        return False

    def may_take_up(self, state: SessionState, run: Run) -> bool:
        return False

    def _is_ours(self, state: SessionState, run: Run) -> bool:
        top, root = root_of(self._ledger, state, run)
        if root is not run:
            return self.has(top.id)
        is_here = self.has(state.id) or state.id in self._arriving
        if not (is_here and run is subject(state) and is_handed(self._ledger, state, run)):
            return False
        return self._engine.scheduler.agent_of(state, run) is not None

    def _may_begin(self, state: SessionState) -> bool:
        if not super()._may_begin(state):
            return False
        scheduler, run = self._engine.scheduler, state.head
        source = scheduler.agent_of(state, run) if run and run.pinned and not run.flow else None
        with contextlib.suppress(InvalidInput):
            if run and source and source._definition().spec.fingerprint != run.pinned:
                why = f"The fork was given an agent {run.agent!r} that is not the worker's."
                scheduler.lacking[state.id] = why
                return False
        return True

    def _has_a_run_in(self, state: SessionState) -> bool:
        """False for a session that another process has, so that no job waits for its lease.

        That process sends a wake-up when it releases the lease.
        """
        run = subject(state)
        is_root = run is not None and root_of(self._ledger, state, run)[1] is run
        return not (is_root and self.is_held_elsewhere(state.id)) and super()._has_a_run_in(state)

    def rests(self, state: SessionState, run: Run) -> bool:
        """A child that is queued behind another run counts as idle.

        The run ahead of it may need the slot of the child's parent.
        """
        return bool(run.owner and state.head and state.head is not run)

    def _should_fence(self, epoch: int) -> bool:
        leases = self._ledger.catalog.leases
        sessions = [key for key in leases.of_process[epoch] if key == session_of(key)]
        wanted = (wake_ups.for_session(self._ledger, s, even_paused=True) for s in sessions)
        presence = self._ledger.catalog.processes[epoch].started.presence
        return bool(presence and presence.worker) or any(wanted)

    def declare_lost(self, epoch: int) -> None:
        super().declare_lost(epoch)
        if presence := self._ledger.catalog.processes[epoch].started.presence:
            self._ledger.after_commit(lambda: self.on_lost(presence))

    def sign_off(self) -> None:
        super().sign_off()
        self.needs_new_events = False

    def rejoin(self) -> None:
        """Register again after this worker's heartbeat was deleted. That needs a new epoch too."""
        self.liveness.listen()
        if self._ledger.epoch is not None and self.liveness.is_gone(self._ledger.epoch):
            self.declare_lost(self._ledger.epoch)
            self._notice_if_lost()
        self._ledger.register_process()

    def settle(self) -> None:
        ledger, scheduler = self._ledger, self._engine.scheduler
        # A lost connection also loses the lock, so taking a lease may need more than one turn.
        decided = self._arriving - self._taking
        ledger.after_commit(lambda: self._arriving.difference_update(decided))
        looked_at = scheduler.driven if scheduler.draining else ledger.touched & scheduler.driven
        roots = {self._root(session) for session in looked_at}
        self._settle([root for root in roots if self._release_if_idle(ledger.state_of(root))])
        for session in [s for s in self._visits if not (self.has(s) or s in self._taking)]:
            ledger.after_commit(functools.partial(self._finish, session))

    def _release(self, keys: list[str], lacks: dict[str, str] | None = None) -> None:
        super()._release(keys, lacks)
        stop_services = self._engine.scheduler.services.end_session
        for key in keys:  # the next worker starts its own services
            self._ledger.after_commit(functools.partial(stop_services, key))

    def _finish(self, session: str) -> None:
        for finish in self._visits.pop(session, ()):
            finish()

    def _root(self, session: str) -> str:
        state = self._ledger.state_of(session)
        return root_of(self._ledger, state, run)[0].id if (run := subject(state)) else session

    def _release_if_idle(self, state: SessionState) -> bool:
        """Release the leases of a session's run and its children, if they are idle.

        Returns True if they were released because they have nothing to do, and not for a shutdown.
        """
        ledger, scheduler, run = self._ledger, self._engine.scheduler, subject(state)
        if run is None or not self.has(state.id):
            return False
        if any(step.id in scheduler.attempts.running for step in run.open.values()):
            return False
        item = scheduler.batches.item_of(state, run)
        is_halted = item and item[0].halt and not (run.rollback or state.id in item[0].active)
        is_busy = state.head is not None and not is_halted and scheduler.is_busy(state, run)
        if is_busy and not scheduler.draining:
            return False
        below = [*ownership.descendants(ledger, state.head)] if state.head else []
        # A child's named session may be busy with a run of another parent.
        own = (
            c.state.id for c in below if self._root(c.state.id) == state.id or not subject(c.state)
        )
        tree = [*dict.fromkeys([state.id, *own])]
        if self._taking.intersection(tree):
            return False  # a child is not planned yet, and may have a deadline or an allowed tool
        if any(self._is_calling(each) or scheduler.call_checker.outstanding(each) for each in tree):
            return False
        lacks = {each: scheduler.lacking[each] for each in tree if each in scheduler.lacking}
        now, due = scheduler.timers.clock(), scheduler.timers.take(tree)
        if state.summary and not scheduler.draining and due and due[0] < now + scheduler.soon:
            scheduler.timers.set(state.id, due[0])
            return False
        if lacks:
            due.append(now + min(max(now - state.at, LACKING[0]), LACKING[1]))
        if due and not scheduler.draining:
            ledger.wake_ups.append(wake_ups.wake_up(ledger, state, run, min(due)))
        if item:
            scheduler.batches.leave(item[0], state.id)
        for each in tree:
            scheduler.leave(each)
        # A job for any of these sessions may have found the lease still taken.
        ledger.relied_on.update([state.id, *(child.state.id for child in below)])
        self._release([each for each in tree if self.has(each)], lacks)
        if scheduler.draining:
            self._orphaned.add(state.id)
        return not scheduler.draining
