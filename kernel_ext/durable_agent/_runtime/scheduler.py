"""Asks `plan` what comes next in each session that this process drives, and does it."""

import contextlib
import functools
import os
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from .._core import budgets
from .._core import events as e
from .._core.actions import Action, Examine, Follow, Lacks, Start, Verdict, WakeAt, World
from .._core.errors import DocumentError, InvalidInput
from .._core.plan import MAX_DEPTH, plan
from .._core.redaction import keep_keys_of
from .._core.state import Line, Run, Step
from .._core.usage import NOTHING, Usage
from . import children
from .agents import AgentSource, Definition, registry
from .attempts import Attempts, intent_of
from .commit_loop import CommitLoop
from .ledger import Ledger
from .verdicts import Verdicts


@dataclass(frozen=True)
class _Binding:
    agent: AgentSource
    execution: int
    order: int
    pinned: bool


class Scheduler:
    def __init__(
        self, ledger: Ledger, loop: CommitLoop, on_activity: Callable[[str], None]
    ) -> None:
        self.driven: set[str] = set()
        self.lacking: dict[str, str] = {}
        self.draining = False
        """The process is leaving, so only calls that a person has approved still start."""
        self.attempts = Attempts(ledger, loop, self.wake, on_activity)
        self.verdicts = Verdicts(self._wake_soon)
        self._ledger, self._loop = ledger, loop
        self._only_summary: set[str] = set()
        self._dirty: dict[str, None] = {}
        self._alarms: set[tuple[str, float]] = set()
        self._bindings: dict[str, dict[str, _Binding]] = {}

    def drive(self, session: str) -> None:
        keep_keys_of(os.environ)
        self.driven.add(session)
        self._only_summary.discard(session)
        self.wake(session)

    def summarise(self, session: str) -> None:
        """Make the session's summary, without taking up a run that nobody has resumed."""
        if session not in self.driven:
            self.drive(session)
            self._only_summary.add(session)
        self.wake(session)

    def runs(self, session: str) -> bool:
        """Whether this process is running the session's runs."""
        return session in self.driven and session not in self._only_summary

    def wake(self, session: str) -> None:
        self._dirty[session] = None

    def wake_all(self) -> None:
        self._dirty |= dict.fromkeys(self.driven)

    def _wake_soon(self, session: str) -> None:
        self._loop.post(lambda: self.wake(session))

    def stand_down(self) -> None:
        self.attempts.give_up_all()
        for session in list(self.driven):
            self._leave(session)
        self._alarms.clear()
        self._bindings.clear()
        self.draining = False

    # Which code a run uses.

    def bind(
        self, session: str, run: str, agent: AgentSource, execution: int, *, pinned: bool = False
    ) -> None:
        binding = _Binding(agent, execution, registry.clock, pinned)
        self._bindings.setdefault(session, {})[run] = binding

    def agent_of(self, line: Line, run: Run) -> AgentSource | None:
        """The object that was given the prompt, until it is plainly superseded.

        Several agents may share a name, to compare instructions. So a newer one takes over only
        if a later cell defines it, or if the run is stuck and the new one may be the remedy,
        and never from one that the notebook still has a variable for.
        """
        latest = registry.find(run.agent, self._ledger.path)
        bound = self._bindings.get(line.id, {}).get(run.id)
        if bound is None:
            return self._as_before(run) or (latest.agent if latest else None)
        if latest and latest.order > bound.order and latest.agent is not bound.agent:
            if registry.is_kept and registry.is_kept(bound.agent):
                return bound.agent
            stuck = run.status == "failed" or line.id in self.lacking
            stuck |= bool(run.paused and run.paused.cause in ("limit", "crashes"))
            if stuck or (latest.execution != bound.execution and not bound.pinned):
                self.bind(line.id, run.id, latest.agent, latest.execution)
                return latest.agent
        return bound.agent

    def _as_before(self, run: Run) -> AgentSource | None:
        """Of several agents with its name, the one that an earlier process ran it with."""
        namesakes = registry.namesakes(run.agent, self._ledger.path)
        wanted = run.pinned or (run.configured and run.configured.agent.fingerprint)
        for agent in namesakes if len(namesakes) > 1 else ():
            with contextlib.suppress(InvalidInput):
                current = run.pinned or registry.is_kept is None or registry.is_kept(agent)
                if current and agent._definition().spec.fingerprint == wanted:
                    return agent
        return None

    # Acting.

    def advance(self) -> None:
        while self._dirty:
            session = next(iter(self._dirty))
            del self._dirty[session]
            if session not in self.driven:
                continue
            self._ledger.touched.add(session)
            if session not in self._ledger.catalog.sessions:
                self._leave(session)
                continue
            line = self._ledger.line(session)
            while (line.head or line.summary) and line.latest and self._step(line, line.latest):
                pass
            if line.head is None or line.head.ended:
                self.wake(self._ledger.entry(session).created.owner or "")
            if line.summary is None and (line.head is None or session in self._only_summary):
                self._leave(session)

    def _leave(self, session: str) -> None:
        self.driven.discard(session)
        self._only_summary.discard(session)
        self.lacking.pop(session, None)
        self.verdicts.forget(session)
        self._bindings.pop(session, None)

    def _step(self, line: Line, run: Run) -> bool:
        """Plan once and act on it. Returns whether planning again could bring more."""
        source = self.agent_of(line, run)
        self.lacking.pop(line.id, None)
        if self._is_held(line):
            return False
        try:
            agent = source._definition() if source else None
        except InvalidInput as error:
            self.lacking[line.id] = str(error)
            return False
        if not run.open:
            self.verdicts.forget(line.id)
        progress = False
        world, before = self._world(line, run, agent), (run.ended, run.paused)
        for action in plan(line, world, only_summary=line.id in self._only_summary):
            # Once the run has stopped, nothing more may start or stop it again.
            if (run.ended, run.paused) == before or isinstance(action, e.StepPlanned | e.StepEnded):
                progress |= self._perform(action, line, run, agent)
        return progress

    def _is_held(self, line: Line) -> bool:
        """A subagent starts nothing while a run that it works for is paused, or out of budget."""
        for owner in children.owners(self._ledger, line):
            if owner.run.paused or owner.run.ended:
                return True
            source = self.agent_of(owner.line, owner.run)
            spent = functools.partial(children.usage_of, self._ledger, owner.run)
            with contextlib.suppress(InvalidInput):
                if source and budgets.over_budget(owner.run, source._definition().spec, spent):
                    self.wake(owner.line.id)
                    return True
        return False

    def _world(self, line: Line, run: Run, agent: Definition | None) -> World:
        def verdict(step: Step) -> Verdict | None:
            return self.verdicts.get(line.id, step, agent.tools[step.name]) if agent else None

        def is_allowed(tool: str) -> bool:
            lines = [line, *(owner.line for owner in children.owners(ledger, line))]
            return any(tool in each.allowed and tool in ledger.allowed(each) for each in lines)

        def child(step: Step) -> tuple[Run | None, Usage]:
            found = children.child_of(ledger, step)
            return (found.run, children.usage_of(ledger, found.run)) if found else (None, NOTHING)

        ledger = self._ledger
        return World(
            now=time.time(),
            agent=agent.spec if agent else None,
            fate=self._ledger.fate,
            in_flight=lambda step: step.id in self.attempts.flights,
            verdict=verdict,
            started_elsewhere=lambda step: children.started_elsewhere(ledger, line, run, step),
            read_answer=agent.read_answer if agent else str,
            transcript=lambda: ledger.transcript(line),
            is_here=ledger.is_here,
            is_allowed=is_allowed,
            spent=lambda: children.usage_of(ledger, run),
            child=child,
        )

    def _perform(self, action: Action, line: Line, run: Run, agent: Definition | None) -> bool:
        match action:
            case e.Event():
                self._ledger.write(line.id, action)
                return True
            case Start(step) if agent and (step.approved or not self.draining):
                return self._start(line, run, step, agent)
            case Examine(step) if agent:
                return self.verdicts.examine(line.id, step, agent.tools[step.name])
            case Follow(step) if agent:
                self._follow(step, agent)
            case WakeAt(when):
                self._set_alarm(line.id, when)
            case Lacks(reason):
                self.lacking[line.id] = reason
        return False

    def _start(self, line: Line, run: Run, step: Step, agent: Definition) -> bool:
        if step.kind != "tool":
            self.attempts.start_model(line, run, step, agent)
            return False
        verdict = self.verdicts.get(line.id, step, agent.tools[step.name])
        assert verdict is not None, "plan starts no tool without a verdict"
        if delegate := agent.tools[step.name].delegate:
            self._delegate(line, run, step, agent, verdict, delegate)
            return True
        try:
            started = self.attempts.start_tool(line, run, step, agent, verdict)
        except DocumentError as error:
            failed = e.RunEnded(run=run.id, status="failed", reason=str(error), resumable=True)
            self._ledger.write(line.id, failed)
            return False
        if started and agent.spec.tools[step.name].replay != "safe":
            # A gate that is open on a related line now has something to warn of.
            sessions = self._ledger.catalog.sessions
            family = sessions[line.id].created.family
            for other in self._ledger.catalog.families[family]:
                if other != line.id:
                    self.wake(other)
        return False

    def _delegate(
        self, line: Line, run: Run, step: Step, agent: Definition, verdict: Verdict, to: AgentSource
    ) -> None:
        """The intent and the child share a commit, so after a crash there is one child, or none."""
        ledger = self._ledger
        if len([*children.owners(ledger, line)]) >= MAX_DEPTH:
            error = f"Subagents go at most {MAX_DEPTH} deep. Do the task yourself."
            ledger.write(line.id, e.StepEnded(step=step.number, status="failed", error=error))
            return
        session, child_run = secrets.token_hex(8), secrets.token_hex(8)
        self.attempts.configure(line, run, agent)
        ledger.write(line.id, intent_of(step, "safe", verdict, session))
        children.create(ledger, session, child_run, line, step, to.name)

    def _follow(self, step: Step, agent: Definition) -> None:
        if child := children.child_of(self._ledger, step):
            tool = agent.tools.get(step.name)
            if delegate := tool and tool.delegate:
                self.bind(child.line.id, child.run.id, delegate, 0, pinned=True)
            if self.runs(child.line.id):
                self.wake(child.line.id)
            else:
                self.drive(child.line.id)

    def _set_alarm(self, session: str, when: float) -> None:
        def ring() -> None:
            self._alarms.discard((session, when))
            self._wake_soon(session)

        if (session, when) not in self._alarms:
            self._alarms.add((session, when))
            self._loop.later(when - time.time(), ring)
