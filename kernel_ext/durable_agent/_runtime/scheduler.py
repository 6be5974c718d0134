"""Calls `plan` for each session that this process drives, and carries out the actions."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._cluster import wake_ups
from .._core import budgets, precedents, rollback
from .._core import events as e
from .._core.actions import (
    Action,
    CheckCall,
    Compare,
    Deliver,
    Follow,
    MissingCode,
    Reuse,
    RunHooks,
    Start,
    StartWorkflow,
    Verify,
    WakeAt,
)
from .._core.errors import DocumentError, InvalidInput, JournalError
from .._core.plan import plan
from .._core.state import Run, SessionState, Step
from .._core.step_kinds import CHILD_KINDS, CODE_KINDS, WAIT_KINDS
from .._features.batches.limiter import Batches, BatchLimiter
from .._features.children import delegation, ownership
from .._features.harnesses.runs import HarnessRuns
from .._features.harnesses.tools import HarnessTool
from .._features.hooks import run_end
from .._features.hooks.runner import HookRunner
from .._features.inputs.input_checks import InputJobs
from .._features.services.pool import ServicePool
from .._features.workflows import mailbox
from .._features.workflows.runner import WorkflowRunner
from .._tools.services import catalogue
from .._tools.values import explain
from . import endings
from .agents import Definition
from .attempts import Attempts
from .bindings import Bindings
from .call_checks import CallChecker
from .jobs import Jobs
from .plan_inputs import PlanInputsBuilder
from .timers import Timers

if TYPE_CHECKING:
    from .engine import Engine


class Scheduler:
    soon = 2.0
    """A run whose wait ends within this many seconds keeps its thread and its batch slot."""

    def __init__(self, engine: "Engine", on_activity: Callable[[str], None]) -> None:
        ledger, loop = engine.ledger, engine.loop
        self.driven: set[str] = set()
        """The sessions that this process plans and acts on."""
        self.lacking: dict[str, str] = {}
        """By session, a description of the missing code that it waits for."""
        self.draining = False
        """Whether the process is shutting down.

        Only calls that a person has approved still start.
        """
        self.attempts = Attempts(engine, self.wake, on_activity)
        self.hook_runner, self.services = HookRunner(engine), ServicePool()
        self.call_checker = CallChecker(self._wake_soon, self.hook_runner.outstanding)
        self.jobs = Jobs(engine)
        self.inputs = InputJobs(engine, self.jobs)
        self.timers = Timers(loop, self.wake)
        self.workflow_runner = WorkflowRunner(engine, self.wake)
        self.harnesses = HarnessRuns(engine)
        self.batches = Batches(ledger, self.attempts.running, self.wake)
        self.bindings = Bindings(ledger, self.lacking)
        self.bind, self.agent_of = self.bindings.bind, self.bindings.agent_of
        self._engine, self._ledger = engine, ledger
        self._only_summary: set[str] = set()
        self._dirty: dict[str, None] = {}
        """The sessions that must be planned again, in order."""
        self._stirred: set[str] = set()
        """Sessions whose children must be planned again too, as after a person's command."""
        self._blocked: set[str] = set()
        """Blocked child sessions, which must be planned again whenever their parent is."""
        self._followers: dict[str, dict[str, str]] = {}
        """By a child's session and run, the session that waits for it."""

    def drive(self, session: str, asked_for: Run | None = None) -> None:
        """Start to run a session in this process, if the coordinator allows it.

        `asked_for` is the run that a person asked to continue. It is None after a mere decision,
        such as an approval.
        """
        is_gone = session in self._ledger.catalog.moves.gone
        if is_gone or not self._engine.coordinator.claims(session, asked_for):
            self._unbind(session)
            return
        self.driven.add(session)
        self._only_summary.discard(session)
        self.wake_with_children(session)

    def wake_with_children(self, session: str) -> None:
        """Wake the session and its children."""
        self._stirred.add(session)
        self.wake(session)

    def summarise(self, session: str) -> None:
        """Make the session's summary, without continuing a run that nobody has resumed."""
        if session not in self.driven:
            state = self._ledger.state_of(session)
            self.drive(session, wake_ups.subject(state))
            if session in self.driven:
                self._only_summary.add(session)
        self.wake(session)

    def runs(self, session: str) -> bool:
        """Whether this process is running the session's runs."""
        return session in self.driven and session not in self._only_summary

    def is_continuing(self, state: SessionState) -> bool:
        """Whether this process or another one is running the session."""
        return self.runs(state.id) or self._engine.coordinator.is_elsewhere(state)

    def lacks(self, state: SessionState) -> str | None:
        """The code that the session waits for, here or in a worker."""
        if self._engine.coordinator.is_held_elsewhere(state.id):
            return None
        if missing := self.lacking.get(state.id):
            return missing
        return None if self.runs(state.id) else self._ledger.catalog.leases.lacks.get(state.id)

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

    def stop_all(self) -> None:
        self.attempts.abandon_all()
        for session in list(self.driven):
            self._drop(session)
        for part in (
            self.timers,
            self.bindings,
            self.workflow_runner,
            self.hook_runner,
            self._followers,
        ):
            part.clear()
        self.batches.forget()
        self.draining = False

    def plan_inputs_builder(self, state: SessionState, run: Run) -> PlanInputsBuilder:
        source = self.agent_of(state, run)
        return PlanInputsBuilder(self._engine, state, run, source._definition() if source else None)

    def is_busy(self, state: SessionState, run: Run, within: float | None = None) -> bool:
        """Whether the run will make progress by itself, now or `within` some seconds."""
        coordinator = self._engine.coordinator
        if coordinator.rests(state, run):
            return False
        if coordinator.is_with_a_worker(state) and not (run.ended or run.paused):
            return True
        runs_elsewhere = coordinator.is_elsewhere(state)
        if (
            run.ended
            or run.paused
            or self.lacks(state)
            or not (runs_elsewhere or self.runs(state.id))
        ):
            return any(step.id in self.attempts.running for step in run.open.values())
        if self.hook_runner.outstanding(state.id) or self.jobs.outstanding(state.id):
            return True
        if state.head is not run:
            return state.head is not None and self.is_busy(state, state.head, within)
        if run.flow and (
            self._has_signal(state, run)
            if runs_elsewhere
            else self.workflow_runner.is_working(state, run)
        ):
            return True
        if not (run.open or run.unresolved_tasks):
            return True
        until = self.timers.clock() + (self.soon if within is None else within)
        for step in run.open.values():
            if step.kind in WAIT_KINDS:
                # A signal may never come, so with `within` only a sleep counts as progress.
                busy = step.due is not None and step.due <= until
                busy &= within is None or step.kind == "sleep"
            elif below := [c for c in ownership.children_of(self._ledger, step) if not c.run.ended]:
                busy = any(self.is_busy(child.state, child.run, within) for child in below)
                busy |= not (step.child or any(self.is_continuing(child.state) for child in below))
            else:
                busy = step.status != "waiting"
            if busy or run.rollback:
                return busy
        return False

    def _has_signal(self, state: SessionState, run: Run) -> bool:
        waits = (step for step in run.open.values() if step.kind == "signal")
        return any(mailbox.signalled(self._ledger, state, run, step) for step in waits)

    # Acting.

    def advance(self) -> None:
        while self._dirty or self.workflow_runner.admit() or self.batches.admit():
            session = next(iter(self._dirty))
            del self._dirty[session]
            if session not in self.driven:
                continue
            self._ledger.touched.add(session)
            catalog = self._ledger.catalog
            if session not in catalog.sessions or session in catalog.moves.gone:
                self.leave(session)
                continue
            state = self._ledger.state_of(session)
            first, coordinator = state.latest, self._engine.coordinator
            while (run := wake_ups.subject(state)) and coordinator.may_step(state):
                if not self._step(state, run):
                    break
            self._stirred.discard(session)
            for run in {run.id: run for run in (first, state.latest) if run}.values():
                self._release_idle(state, run)
            for run_id, owner in list(self._followers.get(session, {}).items()):
                if run_id not in state.runs or state.runs[run_id].ended:
                    del self._followers[session][run_id]
                    self.wake(owner)
            is_done = state.summary is None and (
                state.head is None or session in self._only_summary
            )
            if is_done or not coordinator.keeps(state):
                self.leave(session)
        run_end.handle_endings(self._engine, self._ledger.staged_records())

    def _release_idle(self, state: SessionState, run: Run) -> None:
        """Release the threads and the batch slot of an idle run and its parents."""
        if run.flow and (run.ended or run.paused):
            self.workflow_runner.drop(state.id)
        batched = state.id in self._ledger.catalog.batches
        if not (run.flow or run.owner or batched):
            return
        above = [place[:2] for place in ownership.owners(self._ledger, state, run)]
        item = self.batches.item_of(state, run)
        if item is None and batched:
            item = self.batches.item_of(state, next(iter(state.runs.values())))
        if item:
            self.batches.observe(item[0], item[1:], run, self.timers.clock())
        for home, each in [(state, run), *above]:
            if self.is_busy(home, each):
                break
            self.workflow_runner.rest(home, each)
        if item and not self._needs_slot(*item):
            self.batches.leave(item[0], item[1].id)

    def _needs_slot(self, limiter: BatchLimiter, state: SessionState, run: Run) -> bool:
        if limiter.halt and state.id in limiter.active:
            runs = [
                (state, run),
                *(child[:2] for child in ownership.descendants(self._ledger, run)),
            ]
            return any(self._is_calling(*each) for each in runs)
        return self.is_busy(state, run)

    def _is_calling(self, state: SessionState, run: Run) -> bool:
        running = self.attempts.running
        working = bool(run.flow and not run.ended) and self.workflow_runner.is_working(state, run)
        return working or any(step.id in running and not step.called for step in run.open.values())

    def leave(self, session: str) -> None:
        """Stop driving a session. This is undone if the current commit fails."""
        for sessions in (self.driven, self._only_summary):
            if session in sessions:
                self._ledger.on_rollback(functools.partial(sessions.add, session))
        self._ledger.after_commit(lambda: self._unbind(session))
        self._drop(session)

    def _unbind(self, session: str) -> None:
        if session not in self.driven:
            self.bindings.forget(session)

    def _drop(self, session: str) -> None:
        for sessions in (self.driven, self._only_summary, self._blocked, self._stirred):
            sessions.discard(session)
        self.lacking.pop(session, None)
        self._followers.pop(session, None)
        self.call_checker.forget(session)
        self.jobs.forget(session)
        self.inputs.forget(session)
        self.workflow_runner.drop(session)
        self.harnesses.stop(session, forget=True)

    def _step(self, state: SessionState, run: Run) -> bool:
        """Plan once and act on it. Returns whether planning again could give more actions."""
        try:
            return self._plan_and_act(state, run)
        except JournalError:
            raise
        except BaseException as error:
            # Runs share the commit, so an error in one run must not fail the others.
            if not run.ended:
                is_ours = isinstance(error, DocumentError)
                why = str(error) if is_ours else f"Its next step raised {explain(error)}"
                failed = e.RunEnded(run=run.id, status="failed", reason=why, resumable=True)
                self._ledger.write(state.id, failed)
            return False

    def _plan_and_act(self, state: SessionState, run: Run) -> bool:
        source = self.agent_of(state, run)
        self.lacking.pop(state.id, None)
        try:
            agent = source._definition() if source else None
        except InvalidInput as error:
            self.lacking[state.id] = str(error)
            return False
        if self._is_blocked(state, run, agent):
            self._blocked.add(state.id)
            return False
        if not run.open:
            self.call_checker.forget(state.id)
        if not run.open or run.paused:
            self.inputs.forget_steps(state.id, run)
        progress = False
        here = PlanInputsBuilder(self._engine, state, run, agent)
        before = (run.ended, run.paused)
        for action in plan(state, here.plan_inputs(), only_summary=state.id in self._only_summary):
            # Once the run has stopped, nothing more may start or stop it again.
            if (run.ended, run.paused) == before or isinstance(action, e.StepPlanned | e.StepEnded):
                progress |= self._perform(action, here)
        return progress

    def _is_blocked(self, state: SessionState, run: Run, agent: Definition | None) -> bool:
        """Whether a parent run or a batch prevents the run from starting anything.

        A parent does so while it is paused, ended, unverified or over its budget. A batch does so
        until it gives the run a slot.
        """
        owners = ownership.owners(self._ledger, state, run) if run.owner else ()
        for owner in owners:
            if owner.run.paused or owner.run.ended or self.inputs.is_unverified(owner.run):
                return True
            source = None if owner.run.flow else self.agent_of(owner.state, owner.run)
            spent = functools.partial(ownership.usage_of, self._ledger, owner.state, owner.run)
            with contextlib.suppress(InvalidInput):
                if source and budgets.over_budget(owner.run, source._definition().spec, spent):
                    self.wake(owner.state.id)
                    return True
        if (item := self.batches.item_of(state, run)) is None or item[2].rollback:
            return False
        limiter = item[0]
        # Workers skip this check. A worker uses its own agent, and the sender of the batch would
        # not see why the worker had halted it.
        if agent and item[2] is run and not (run.ended or run.paused or self._ledger.is_worker):
            now = self._ledger.catalog.leases.fingerprint(run.id, agent.spec.fingerprint)
            changed = agent.spec.current_form(now) != agent.spec.current_form(
                limiter.config.fingerprint
            )
            if limiter.changed and not changed:
                self.wake_all()
            limiter.changed = changed
        self.batches.observe(limiter, item[1:], run, self.timers.clock())
        return not self.batches.enter(*item)

    def _perform(self, action: Action, here: PlanInputsBuilder) -> bool:
        state, run, agent = here.state, here.run, here.agent
        match action:
            case e.Event():
                if agent and run.flow and run.configured is None:
                    self.attempts.configure(state, run, agent)
                endings.write(self._engine, state, action)
                return True
            case Start(step) if agent and (step.approved or not self._is_draining(state, run)):
                return self._start(here, step, agent)
            case CheckCall(step) if tool := here.tool(step):
                return self.call_checker.start_check(
                    state.id, step, tool, self.bindings.context_of(state, run)
                )
            case Compare(step) if agent:
                self.inputs.compare(state, run, step, here.tool(step), agent)
            case Verify():
                self.inputs.verify(state, run)
            case Reuse(step, precedent) if agent:
                self.attempts.configure(state, run, agent)
                for event in precedents.reuse(state, step, precedent):
                    endings.write(self._engine, state, event)
                return True
            case RunHooks() if agent and not self._is_draining(state, run):
                self.hook_runner.ask(state, run, agent, action)
            case Follow(step) if agent:
                self._follow(here, step)
            case StartWorkflow() if agent:
                self.workflow_runner.start(state, run, agent)
            case Deliver(step):
                kind = self.workflow_runner.bound(state, run, step.key)
                return mailbox.deliver(self._ledger, self.jobs, state, run, step, kind)
            case WakeAt(when):
                self.timers.set(state.id, when)
            case MissingCode(reason):
                self.lacking[state.id] = reason
        return False

    def _is_draining(self, state: SessionState, run: Run) -> bool:
        """Whether shutdown stops the run from starting calls.

        A worker still runs a child that a running call is waiting for, so that the call can finish.
        """
        if not (self.draining and self._ledger.is_worker):
            return self.draining
        above = ownership.owners(self._ledger, state, run)
        return not any(owner.step.id in self.attempts.running for owner in above)

    def _start(self, here: PlanInputsBuilder, step: Step, agent: Definition) -> bool:
        state, run = here.state, here.run
        if rollback.is_of_a_child(step):
            delegation.start_rollback(self._engine, state, run, step)
            return True
        if step.kind in CHILD_KINDS:
            delegation.start(self._engine, state, run, step, step.kind, step.name)
            return True
        if step.kind not in CODE_KINDS:
            if self._may_ask_model(state, run, step):
                self.attempts.start_model(state, run, step, agent)
            return False
        tool, call_check = here.tool(step), here.call_check(step)
        assert tool and call_check, "plan starts no tool without a verdict"
        if step.kind == "tool" and tool.delegate:
            self.attempts.configure(state, run, agent)
            delegation.start(self._engine, state, run, step, "agent", tool.delegate.name)
            return True
        if isinstance(tool, HarnessTool) and (
            excuse := self.harnesses.outcome_if_skipped(state, step)
        ):
            self._ledger.write(state.id, excuse)
            return True
        if missing := catalogue.lacking(getattr(tool, "services", ())):
            self.lacking[state.id] = f"{step.name} needs a {missing}, which no service gives now."
            return False
        started = self.attempts.start_tool(state, run, step, agent, tool, call_check)
        if started and tool.spec.replay != "safe":
            # An open gate on a related branch must now warn about this call.
            sessions = self._ledger.catalog.sessions
            family = sessions[state.id].created.family
            for other in self._ledger.catalog.families[family]:
                if other != state.id:
                    self.wake(other)
        return False

    def _may_ask_model(self, state: SessionState, run: Run, step: Step) -> bool:
        if (item := self.batches.item_of(state, run)) is None:
            return True
        limiter = item[0]
        if limiter.halt:
            self._blocked.add(state.id)
            return False
        if limiter.quiet_until > self.timers.clock():
            self.timers.set(state.id, limiter.quiet_until)
            return False
        return self.batches.may_call(limiter, state.id, step)

    def _follow(self, here: PlanInputsBuilder, step: Step) -> None:
        stirred = here.state.id in self._stirred
        for state, run, _ in ownership.children_of(self._ledger, step):
            followed = self._followers.get(state.id, {}).get(run.id) == here.state.id
            if followed and not (stirred or state.id in self._blocked or state.id in self.lacking):
                continue
            self._blocked.discard(state.id)
            if step.child:
                self._followers.setdefault(state.id, {})[run.id] = here.state.id
                if delegate := here.delegate(step):
                    self.bind(state.id, run.id, delegate, 0, pinned=True)
            # Any other child is resumed by the code that started it, with that code's own agent.
            if step.child or self.runs(state.id):
                self.drive(state.id)
