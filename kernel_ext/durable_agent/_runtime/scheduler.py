"""Asks `plan` what comes next in each session that this process drives, and does it."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._cluster import wake_ups
from .._core import budgets, precedents, rollback
from .._core import events as e
from .._core.actions import (
    Action,
    Compare,
    Consult,
    Deliver,
    Examine,
    Follow,
    Lacks,
    Replay,
    Reuse,
    Start,
    Verify,
    WakeAt,
)
from .._core.errors import DocumentError, InvalidInput, JournalError
from .._core.plan import plan
from .._core.state import Line, Run, Step
from .._core.step_kinds import CHILD_KINDS, CODE_KINDS, WAIT_KINDS
from .._features.batches.limiter import Batches, Pace
from .._features.children import delegation, ownership
from .._features.harnesses.runs import HarnessRuns
from .._features.harnesses.tools import HarnessTool
from .._features.hooks import run_end
from .._features.hooks.runner import Consults
from .._features.inputs.input_checks import InputJobs
from .._features.services.pool import ServicePool
from .._features.workflows import mailbox
from .._features.workflows.runner import Replays
from .._tools.services import catalogue
from .._tools.values import explain
from . import endings
from .agents import Definition
from .attempts import Attempts
from .bindings import Bindings
from .call_checks import Verdicts
from .jobs import Jobs
from .plan_inputs import Situation
from .timers import Alarms

if TYPE_CHECKING:
    from .engine import Engine


class Scheduler:
    soon = 2.0
    """A wait that ends within this many seconds keeps its thread, and its place in a batch."""

    def __init__(self, engine: "Engine", on_activity: Callable[[str], None]) -> None:
        ledger, loop = engine.ledger, engine.loop
        self.driven: set[str] = set()
        self.lacking: dict[str, str] = {}
        self.draining = False
        """The process is leaving, so only calls that a person has approved still start."""
        self.attempts = Attempts(engine, self.wake, on_activity)
        self.consults, self.services = Consults(engine), ServicePool()
        self.verdicts = Verdicts(self._wake_soon, self.consults.outstanding)
        self.jobs = Jobs(engine)
        self.inputs = InputJobs(engine, self.jobs)
        self.alarms = Alarms(loop, self.wake)
        self.replays = Replays(engine, self.wake)
        self.harnesses = HarnessRuns(engine)
        self.batches = Batches(ledger, self.attempts.flights, self.wake)
        self.bindings = Bindings(ledger, self.lacking)
        self.bind, self.agent_of = self.bindings.bind, self.bindings.agent_of
        self._engine, self._ledger = engine, ledger
        self._only_summary: set[str] = set()
        self._dirty: dict[str, None] = {}
        self._stirred: set[str] = set()
        """Sessions whose children must be looked at too, since a person has done something."""
        self._held: set[str] = set()
        """Children that must be looked at when their owner is."""
        self._followers: dict[str, dict[str, str]] = {}
        """By a child's session and run, the session that waits for it."""

    def drive(self, session: str, asked_for: Run | None = None) -> None:
        """`asked_for` is the run, if a person has asked for it and not only decided something."""
        is_gone = session in self._ledger.catalog.moves.gone
        if is_gone or not self._engine.custody.claims(session, asked_for):
            self._unbind(session)
            return
        self.driven.add(session)
        self._only_summary.discard(session)
        self.stir(session)

    def stir(self, session: str) -> None:
        """Wake it, and its children too."""
        self._stirred.add(session)
        self.wake(session)

    def summarise(self, session: str) -> None:
        """Make the session's summary, without taking up a run that nobody has resumed."""
        if session not in self.driven:
            line = self._ledger.line(session)
            self.drive(session, wake_ups.subject(line))
            self._only_summary |= {session} & self.driven
        self.wake(session)

    def runs(self, session: str) -> bool:
        """Whether this process is running the session's runs."""
        return session in self.driven and session not in self._only_summary

    def goes_on(self, line: Line) -> bool:
        """Whether any process is."""
        return self.runs(line.id) or self._engine.custody.is_elsewhere(line)

    def lacks(self, line: Line) -> str | None:
        """The code that the session waits for, here or in a worker."""
        if self._engine.custody.is_held_elsewhere(line.id):
            return None
        return self.lacking.get(line.id) or (
            None if self.runs(line.id) else self._ledger.catalog.holds.lacks.get(line.id)
        )

    def wake(self, session: str) -> None:
        self._dirty[session] = None

    def _wake_soon(self, session: str, first: Callable[[], None] = lambda: None) -> None:
        def wake() -> None:
            first()
            self.wake(session)

        self._engine.loop.post(wake)

    def wake_all(self) -> None:
        self._dirty |= dict.fromkeys(s for s in self._ledger.catalog.sessions if s in self.driven)
        self._dirty |= dict.fromkeys(self.driven)

    def stand_down(self) -> None:
        self.attempts.give_up_all()
        for session in list(self.driven):
            self._drop(session)
        for part in (self.alarms, self.bindings, self.replays, self.consults, self._followers):
            part.clear()
        self.batches.forget()
        self.draining = False

    def situation(self, line: Line, run: Run) -> Situation:
        source = self.agent_of(line, run)
        return Situation(self._engine, line, run, source._definition() if source else None)

    def is_busy(self, line: Line, run: Run, within: float | None = None) -> bool:
        """Whether something will happen in it by itself, now or `within` some seconds."""
        custody = self._engine.custody
        if custody.rests(line, run):
            return False
        if custody.is_with_a_worker(line) and not (run.ended or run.paused):
            return True
        is_away = custody.is_elsewhere(line)
        if run.ended or run.paused or self.lacks(line) or not (is_away or self.runs(line.id)):
            return any(step.id in self.attempts.flights for step in run.open.values())
        if self.consults.outstanding(line.id) or self.jobs.outstanding(line.id):
            return True
        if line.head is not run:
            return line.head is not None and self.is_busy(line, line.head, within)
        if run.flow and (
            self._has_mail(line, run) if is_away else self.replays.is_working(line, run)
        ):
            return True
        if not (run.open or run.doubts):
            return True
        until = self.alarms.clock() + (self.soon if within is None else within)
        for step in run.open.values():
            if step.kind in WAIT_KINDS:
                # Only a person's signal can be waited for in vain.
                busy = step.due is not None and step.due <= until
                busy &= within is None or step.kind == "sleep"
            elif below := [c for c in ownership.children_of(self._ledger, step) if not c.run.ended]:
                busy = any(self.is_busy(child.line, child.run, within) for child in below)
                busy |= not (step.child or any(self.goes_on(child.line) for child in below))
            else:
                busy = step.status != "waiting"
            if busy or run.rollback:
                return busy
        return False

    def _has_mail(self, line: Line, run: Run) -> bool:
        waits = (step for step in run.open.values() if step.kind == "signal")
        return any(mailbox.signalled(self._ledger, line, run, step) for step in waits)

    # Acting.

    def advance(self) -> None:
        while self._dirty or self.replays.admit() or self.batches.admit():
            session = next(iter(self._dirty))
            del self._dirty[session]
            if session not in self.driven:
                continue
            self._ledger.touched.add(session)
            catalog = self._ledger.catalog
            if session not in catalog.sessions or session in catalog.moves.gone:
                self.leave(session)
                continue
            line = self._ledger.line(session)
            first, custody = line.latest, self._engine.custody
            while (run := wake_ups.subject(line)) and custody.may_step(line):
                if not self._step(line, run):
                    break
            self._stirred.discard(session)
            for run in {run.id: run for run in (first, line.latest) if run}.values():
                self._let_go(line, run)
            for run_id, owner in list(self._followers.get(session, {}).items()):
                if run_id not in line.runs or line.runs[run_id].ended:
                    del self._followers[session][run_id]
                    self.wake(owner)
            is_done = line.summary is None and (line.head is None or session in self._only_summary)
            if is_done or not custody.keeps(line):
                self.leave(session)
        run_end.say(self._engine, self._ledger.staged_records())

    def _let_go(self, line: Line, run: Run) -> None:
        """Of the threads and the place in a batch that a run and its owners do not need now."""
        if run.flow and (run.ended or run.paused):
            self.replays.drop(line.id)
        batched = line.id in self._ledger.catalog.batches
        if not (run.flow or run.owner or batched):
            return
        above = [place[:2] for place in ownership.owners(self._ledger, line, run)]
        item = self.batches.item_of(line, run)
        if item is None and batched:
            item = self.batches.item_of(line, next(iter(line.runs.values())))
        if item:
            self.batches.observe(item[0], item[1:], run, self.alarms.clock())
        for home, each in [(line, run), *above]:
            if self.is_busy(home, each):
                break
            self.replays.rest(home, each)
        if item and not self._needs_place(*item):
            self.batches.leave(item[0], item[1].id)

    def _needs_place(self, pace: Pace, line: Line, run: Run) -> bool:
        if pace.halt and line.id in pace.active:
            runs = [(line, run), *(child[:2] for child in ownership.descendants(self._ledger, run))]
            return any(self._is_calling(*each) for each in runs)
        return self.is_busy(line, run)

    def _is_calling(self, line: Line, run: Run) -> bool:
        flights = self.attempts.flights
        working = bool(run.flow and not run.ended) and self.replays.is_working(line, run)
        return working or any(step.id in flights and not step.called for step in run.open.values())

    def leave(self, session: str) -> None:
        """Unless this commit fails, and with it the reason to leave."""
        for sessions in (self.driven, self._only_summary):
            if session in sessions:
                self._ledger.on_rollback(functools.partial(sessions.add, session))
        self._ledger.after_commit(lambda: self._unbind(session))
        self._drop(session)

    def _unbind(self, session: str) -> None:
        if session not in self.driven:
            self.bindings.forget(session)

    def _drop(self, session: str) -> None:
        for sessions in (self.driven, self._only_summary, self._held, self._stirred):
            sessions.discard(session)
        self.lacking.pop(session, None)
        self._followers.pop(session, None)
        self.verdicts.forget(session)
        self.jobs.forget(session)
        self.inputs.forget(session)
        self.replays.drop(session)
        self.harnesses.stop(session, forget=True)

    def _step(self, line: Line, run: Run) -> bool:
        """Plan once and act on it. Returns whether planning again could bring more."""
        try:
            return self._plan_and_act(line, run)
        except JournalError:
            raise
        except BaseException as error:
            # The commit is shared, and one run's fault must not fail the others.
            if not run.ended:
                is_ours = isinstance(error, DocumentError)
                why = str(error) if is_ours else f"Its next step raised {explain(error)}"
                failed = e.RunEnded(run=run.id, status="failed", reason=why, resumable=True)
                self._ledger.write(line.id, failed)
            return False

    def _plan_and_act(self, line: Line, run: Run) -> bool:
        source = self.agent_of(line, run)
        self.lacking.pop(line.id, None)
        try:
            agent = source._definition() if source else None
        except InvalidInput as error:
            self.lacking[line.id] = str(error)
            return False
        if self._is_held(line, run, agent):
            self._held.add(line.id)
            return False
        if not run.open:
            self.verdicts.forget(line.id)
        if not run.open or run.paused:
            self.inputs.forget_steps(line.id, run)
        progress, here = False, Situation(self._engine, line, run, agent)
        before = (run.ended, run.paused)
        for action in plan(line, here.world(), only_summary=line.id in self._only_summary):
            # Once the run has stopped, nothing more may start or stop it again.
            if (run.ended, run.paused) == before or isinstance(action, e.StepPlanned | e.StepEnded):
                progress |= self._perform(action, here)
        return progress

    def _is_held(self, line: Line, run: Run, agent: Definition | None) -> bool:
        """A child starts nothing while a run that it works for is paused, or out of budget."""
        for owner in ownership.owners(self._ledger, line, run) if run.owner else ():
            if owner.run.paused or owner.run.ended or self.inputs.is_unverified(owner.run):
                return True
            source = None if owner.run.flow else self.agent_of(owner.line, owner.run)
            spent = functools.partial(ownership.usage_of, self._ledger, owner.line, owner.run)
            with contextlib.suppress(InvalidInput):
                if source and budgets.over_budget(owner.run, source._definition().spec, spent):
                    self.wake(owner.line.id)
                    return True
        if (item := self.batches.item_of(line, run)) is None or item[2].rollback:
            return False
        pace = item[0]
        # A worker goes by its own agent, and a sender would not see why it held the batch.
        if agent and item[2] is run and not (run.ended or run.paused or self._ledger.is_worker):
            now = self._ledger.catalog.holds.fingerprint(run.id, agent.spec.fingerprint)
            changed = agent.spec.current_form(now) != agent.spec.current_form(
                pace.config.fingerprint
            )
            if pace.changed and not changed:
                self.wake_all()
            pace.changed = changed
        self.batches.observe(pace, item[1:], run, self.alarms.clock())
        return not self.batches.enter(*item)

    def _perform(self, action: Action, here: Situation) -> bool:
        line, run, agent = here.line, here.run, here.agent
        match action:
            case e.Event():
                if agent and run.flow and run.configured is None:
                    self.attempts.configure(line, run, agent)
                endings.write(self._engine, line, action)
                return True
            case Start(step) if agent and (step.approved or not self._is_draining(line, run)):
                return self._start(here, step, agent)
            case Examine(step) if tool := here.tool(step):
                return self.verdicts.examine(
                    line.id, step, tool, self.bindings.context_of(line, run)
                )
            case Compare(step) if agent:
                self.inputs.compare(line, run, step, here.tool(step), agent)
            case Verify():
                self.inputs.verify(line, run)
            case Reuse(step, precedent) if agent:
                self.attempts.configure(line, run, agent)
                for event in precedents.reuse(line, step, precedent):
                    endings.write(self._engine, line, event)
                return True
            case Consult() if agent and not self._is_draining(line, run):
                self.consults.ask(line, run, agent, action)
            case Follow(step) if agent:
                self._follow(here, step)
            case Replay() if agent:
                self.replays.start(line, run, agent)
            case Deliver(step):
                kind = self.replays.bound(line, run, step.key)
                return mailbox.deliver(self._ledger, self.jobs, line, run, step, kind)
            case WakeAt(when):
                self.alarms.set(line.id, when)
            case Lacks(reason):
                self.lacking[line.id] = reason
        return False

    def _is_draining(self, line: Line, run: Run) -> bool:
        """A worker lets a call finish that waits for a run of its own."""
        if not (self.draining and self._ledger.is_worker):
            return self.draining
        above = ownership.owners(self._ledger, line, run)
        return not any(owner.step.id in self.attempts.flights for owner in above)

    def _start(self, here: Situation, step: Step, agent: Definition) -> bool:
        line, run = here.line, here.run
        if rollback.is_of_a_child(step):
            delegation.start_rollback(self._engine, line, run, step)
            return True
        if step.kind in CHILD_KINDS:
            delegation.start(self._engine, line, run, step, step.kind, step.name)
            return True
        if step.kind not in CODE_KINDS:
            if self._may_ask_model(line, run, step):
                self.attempts.start_model(line, run, step, agent)
            return False
        tool, verdict = here.tool(step), here.verdict(step)
        assert tool and verdict, "plan starts no tool without a verdict"
        if step.kind == "tool" and tool.delegate:
            self.attempts.configure(line, run, agent)
            delegation.start(self._engine, line, run, step, "agent", tool.delegate.name)
            return True
        if isinstance(tool, HarnessTool) and (excuse := self.harnesses.excuse(line, step)):
            self._ledger.write(line.id, excuse)
            return True
        if missing := catalogue.lacking(getattr(tool, "services", ())):
            self.lacking[line.id] = f"{step.name} needs a {missing}, which no service gives now."
            return False
        started = self.attempts.start_tool(line, run, step, agent, tool, verdict)
        if started and tool.spec.replay != "safe":
            # A gate that is open on a related line now has something to warn of.
            sessions = self._ledger.catalog.sessions
            family = sessions[line.id].created.family
            for other in self._ledger.catalog.families[family]:
                if other != line.id:
                    self.wake(other)
        return False

    def _may_ask_model(self, line: Line, run: Run, step: Step) -> bool:
        if (item := self.batches.item_of(line, run)) is None:
            return True
        pace = item[0]
        if pace.halt:
            self._held.add(line.id)
            return False
        if pace.quiet_until > self.alarms.clock():
            self.alarms.set(line.id, pace.quiet_until)
            return False
        return self.batches.may_call(pace, line.id, step)

    def _follow(self, here: Situation, step: Step) -> None:
        stirred = here.line.id in self._stirred
        for line, run, _ in ownership.children_of(self._ledger, step):
            followed = self._followers.get(line.id, {}).get(run.id) == here.line.id
            if followed and not (stirred or line.id in self._held or line.id in self.lacking):
                continue
            self._held.discard(line.id)
            if step.child:
                self._followers.setdefault(line.id, {})[run.id] = here.line.id
                if delegate := here.delegate(step):
                    self.bind(line.id, run.id, delegate, 0, pinned=True)
            # The code that started any other child takes it up again, with its own agent.
            if step.child or self.runs(line.id):
                self.drive(line.id)
