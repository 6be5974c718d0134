"""A worker's custody: it holds a session from a job's start until that has nothing to do."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._core import events as e
from .._core.errors import InvalidInput
from .._core.leases import session_of
from .._core.state import Line, Run
from .._features.children import ownership
from . import wake_ups
from .lease_coordinator import SharedCustody
from .wake_ups import is_handed, root_of, subject

if TYPE_CHECKING:
    from .._runtime.engine import Engine
    from .._storage.postgres.log import PostgresLog

LACKING = (5.0, 3600.0)
"""The least and the most seconds before another worker is asked, if this one lacks code."""


class WorkerCustody(SharedCustody):
    needs_news = True

    def __init__(self, engine: "Engine", log: "PostgresLog") -> None:
        super().__init__(engine, log)
        self._visits: dict[str, list[Callable[[], None]]] = {}
        """By session, how to finish each of its jobs."""
        self._arriving: set[str] = set()
        """Sessions with a new job, until it is decided under the lock whether to hold them."""
        self.on_lost: Callable[[e.Presence], None] = lambda presence: None

    def visit(self, session: str, finish: Callable[[], None]) -> None:
        """From any thread. `finish` is called once another message stands behind any work left."""

        def begin() -> None:
            visits = self._visits.setdefault(session, [])
            visits += [] if finish in visits else [finish]
            if session in self._ledger.catalog.sessions:
                self._arriving.add(session)
                self._engine.scheduler.drive(session)

        self._engine.loop.post(begin, locks=True)

    def wake_the_lacking(self) -> None:
        """This worker may have what others lacked."""
        for session in [*self._ledger.catalog.holds.lacks]:
            if wake_up := wake_ups.for_session(self._ledger, session):
                line = self._ledger.line(wake_up.session)
                if run := subject(line):
                    self.hand_over(line, run)

    def claims(self, session: str, asked_for: Run | None) -> bool:
        line = self._ledger.line(session)
        if (run := asked_for or subject(line)) is None:
            return False
        if run.owner and root_of(self._ledger, line, run)[1] is not run:
            return super().claims(session, asked_for)
        if asked_for:
            self.hand_over(line, run)
        return self.keeps(line)

    def _adopt(self, line: Line, run: Run) -> None:
        is_called = run.owner and not self._ledger.line(run.owner[0]).step(run.owner[1]).child
        if is_called and (line.id, run.id) not in self._ledger.catalog.holds.handed:
            self.hand_over(line, run)

    def is_own(self, line: Line, run: Run) -> bool:
        return False

    def may_take_up(self, line: Line, run: Run) -> bool:
        return False

    def _is_ours(self, line: Line, run: Run) -> bool:
        top, root = root_of(self._ledger, line, run)
        if root is not run:
            return self.has(top.id)
        is_here = self.has(line.id) or line.id in self._arriving
        if not (is_here and run is subject(line) and is_handed(self._ledger, line, run)):
            return False
        return self._engine.scheduler.agent_of(line, run) is not None

    def _may_begin(self, line: Line) -> bool:
        if not super()._may_begin(line):
            return False
        scheduler, run = self._engine.scheduler, line.head
        source = scheduler.agent_of(line, run) if run and run.pinned and not run.flow else None
        with contextlib.suppress(InvalidInput):
            if run and source and source._definition().spec.fingerprint != run.pinned:
                why = f"The fork was given an agent {run.agent!r} that is not the worker's."
                scheduler.lacking[line.id] = why
                return False
        return True

    def _has_a_run_in(self, line: Line) -> bool:
        """Whoever holds a session tells the queue when it lets go, so no job waits for that."""
        run = subject(line)
        is_root = run is not None and root_of(self._ledger, line, run)[1] is run
        return not (is_root and self.is_held_elsewhere(line.id)) and super()._has_a_run_in(line)

    def rests(self, line: Line, run: Run) -> bool:
        """The run that a child is queued behind may need the place of that child's owner."""
        return bool(run.owner and line.head and line.head is not run)

    def _fences(self, epoch: int) -> bool:
        holds = self._ledger.catalog.holds
        sessions = [key for key in holds.of_process[epoch] if key == session_of(key)]
        wanted = (wake_ups.for_session(self._ledger, s, even_paused=True) for s in sessions)
        presence = self._ledger.catalog.processes[epoch].started.presence
        return bool(presence and presence.worker) or any(wanted)

    def declare_lost(self, epoch: int) -> None:
        super().declare_lost(epoch)
        if presence := self._ledger.catalog.processes[epoch].started.presence:
            self._ledger.after_commit(lambda: self.on_lost(presence))

    def sign_off(self) -> None:
        super().sign_off()
        self.needs_news = False

    def rejoin(self) -> None:
        """Our heartbeat has been cleared away, so we need a new one, and with it a new epoch."""
        self.liveness.listen()
        if self._ledger.epoch is not None and self.liveness.is_gone(self._ledger.epoch):
            self.declare_lost(self._ledger.epoch)
            self._notice_if_lost()
        self._ledger.introduce()

    def settle(self) -> None:
        ledger, scheduler = self._ledger, self._engine.scheduler
        # A lost connection takes the lock with it, so taking a hold may need more than one turn.
        decided = self._arriving - self._taking
        ledger.after_commit(lambda: self._arriving.difference_update(decided))
        looked_at = scheduler.driven if scheduler.draining else ledger.touched & scheduler.driven
        roots = {self._root(session) for session in looked_at}
        self._settle([root for root in roots if self._let_go(ledger.line(root))])
        for session in [s for s in self._visits if not (self.has(s) or s in self._taking)]:
            ledger.after_commit(functools.partial(self._finish, session))

    def _release(self, keys: list[str], lacks: dict[str, str] | None = None) -> None:
        super()._release(keys, lacks)
        stop_services = self._engine.scheduler.services.end_session
        for key in keys:  # the next worker starts its own
            self._ledger.after_commit(functools.partial(stop_services, key))

    def _finish(self, session: str) -> None:
        for finish in self._visits.pop(session, ()):
            finish()

    def _root(self, session: str) -> str:
        line = self._ledger.line(session)
        return root_of(self._ledger, line, run)[0].id if (run := subject(line)) else session

    def _let_go(self, line: Line) -> bool:
        """Of a run and its children, if they are idle. Returns whether they have nothing to do."""
        ledger, scheduler, run = self._ledger, self._engine.scheduler, subject(line)
        if run is None or not self.has(line.id):
            return False
        if any(step.id in scheduler.attempts.flights for step in run.open.values()):
            return False
        item = scheduler.batches.item_of(line, run)
        is_halted = item and item[0].halt and not (run.rollback or line.id in item[0].active)
        is_busy = line.head is not None and not is_halted and scheduler.is_busy(line, run)
        if is_busy and not scheduler.draining:
            return False
        below = [*ownership.descendants(ledger, line.head)] if line.head else []
        # A named session may be busy with another's run.
        own = (c.line.id for c in below if self._root(c.line.id) == line.id or not subject(c.line))
        tree = [*dict.fromkeys([line.id, *own])]
        if self._taking.intersection(tree):
            return False  # a child has yet to be looked at, and may have a deadline or an allowance
        if any(self._is_calling(each) or scheduler.verdicts.outstanding(each) for each in tree):
            return False
        lacks = {each: scheduler.lacking[each] for each in tree if each in scheduler.lacking}
        now, due = scheduler.alarms.clock(), scheduler.alarms.take(tree)
        if line.summary and not scheduler.draining and due and due[0] < now + scheduler.soon:
            scheduler.alarms.set(line.id, due[0])
            return False
        if lacks:
            due.append(now + min(max(now - line.at, LACKING[0]), LACKING[1]))
        if due and not scheduler.draining:
            ledger.wake_ups.append(wake_ups.wake_up(ledger, line, run, min(due)))
        if item:
            scheduler.batches.leave(item[0], line.id)
        for each in tree:
            scheduler.leave(each)
        # A job for any of them may have found it still held.
        ledger.relied_on.update([line.id, *(child.line.id for child in below)])
        self._release([each for each in tree if self.has(each)], lacks)
        if scheduler.draining:
            self._orphaned.add(line.id)
        return not scheduler.draining
