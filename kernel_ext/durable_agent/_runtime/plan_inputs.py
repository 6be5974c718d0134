"""Builds the `PlanInputs` of one run, and finds the code for the run's steps."""

import functools
from typing import TYPE_CHECKING

from .._core import rollback
from .._core.actions import CallCheck, Fate, PlanInputs
from .._core.answers import InvalidOutput, Unread
from .._core.data import Json
from .._core.progress import Progress
from .._core.settings import ToolSpec
from .._core.state import Run, SessionState, Step
from .._core.step_kinds import CHILD_KINDS
from .._core.usage import NOTHING, Usage
from .._features.children import ownership
from .._features.inputs.input_checks import RunChecks
from .._features.workflows import mailbox
from .._tools.interface import Tool
from .agents import AgentSource, Definition, registry

if TYPE_CHECKING:
    from .engine import Engine


class PlanInputsBuilder:
    __slots__ = ("_coordinator", "_ledger", "_scheduler", "agent", "run", "state")

    def __init__(
        self, engine: "Engine", state: SessionState, run: Run, agent: Definition | None
    ) -> None:
        self._ledger, self._scheduler = engine.ledger, engine.scheduler
        self._coordinator = engine.coordinator
        self.state, self.run, self.agent = state, run, agent

    def plan_inputs(self) -> PlanInputs:
        ledger, state, run, agent = self._ledger, self.state, self.run, self.agent
        running = self._scheduler.attempts.running
        return PlanInputs(
            now=self._scheduler.timers.clock(),
            agent=agent.spec if agent else None,
            fate=self._fate,
            in_flight=lambda step: step.id in running,
            call_check=self.call_check,
            started_elsewhere=functools.partial(ownership.started_elsewhere, ledger, state, run),
            read_answer=self._read_answer,
            transcript=lambda: ledger.transcript(state),
            is_here=ledger.is_here,
            is_allowed=self._is_allowed,
            spent=lambda: ownership.usage_of(ledger, state, run),
            child=self._child,
            tool=self._spec,
            progress=self._progress,
            is_working=self._is_working,
            signalled=self._signalled,
            undoing=self,
            unlisted=agent.unlisted if agent else lambda call: None,
            inputs=RunChecks(self._scheduler.inputs, state, run),
        )

    def tool(self, step: Step) -> Tool | None:
        """The tool that a tool call, a task or an undo step would run now."""
        if self.agent is None or rollback.is_of_a_child(step):
            return None
        if step.kind == "undo":
            effect = self.tool(made := self.state.step(step.parent or 0))
            self._scheduler.call_checker.imports(self.state.id, made, effect)
            return effect.undo.latest() if effect and effect.undo else None
        if step.kind == "task" and (program := self.agent.program):
            bound = self._scheduler.workflow_runner.bound(self.state, self.run, step.key)
            tool = program.current(bound) if bound else self.agent.tools.get(step.name)
        else:
            tool = self.agent.tools.get(step.name) if step.kind == "tool" else None
        return tool and self._scheduler.bindings.version_of(self.state, self.run, tool)

    def delegate(self, step: Step) -> AgentSource | None:
        """The agent or workflow of the step's child run, if this process's code identifies it."""
        if step.kind == "undo":
            return self.delegate(self.state.step(step.parent or 0))
        if step.kind in CHILD_KINDS:
            bound = self._scheduler.workflow_runner.bound(self.state, self.run, step.key)
            return registry.current(bound) if bound else None
        tool = self.tool(step)
        self._scheduler.call_checker.imports(self.state.id, step, tool)
        return tool.delegate if tool else None

    def call_check(self, step: Step) -> CallCheck | None:
        tool = self.tool(step)
        return self._scheduler.call_checker.get(self.state.id, step, tool) if tool else None

    def inverse(self, step: Step) -> str | None:
        tool = self.tool(step)
        return tool.undo.spec.name if tool and tool.undo else None

    def find(self, session: str, run: str) -> tuple[SessionState, Run] | None:
        return ownership.find(self._ledger, session, run)

    def _read_answer(self, text: str) -> Json | InvalidOutput | Unread:
        agent, jobs = self.agent, self._scheduler.jobs
        assert agent is not None
        if not agent.answer_runs_code:
            return agent.read_answer(text)
        basis = (text, id(agent.output), self.run.failed_seq)
        read = jobs.outcome(
            self.state, self.run, self.run.id, basis, lambda: agent.read_answer(text)
        )
        return read.result() if read else Unread()

    def _fate(self, epoch: int) -> Fate:
        return self._coordinator.fate(self.state.id, epoch)

    def _spec(self, step: Step) -> ToolSpec | None:
        tool = self.tool(step)
        return tool.spec if tool else None

    def _progress(self) -> Progress | None:
        program = self.agent and self.agent.program
        if not program:
            return None
        return self._scheduler.workflow_runner.progress(self.state, self.run, program)

    def _is_working(self) -> bool:
        return self._scheduler.workflow_runner.is_working(self.state, self.run)

    def _signalled(self, step: Step) -> float | None:
        return mailbox.signalled(self._ledger, self.state, self.run, step)

    def _is_allowed(self, tool: str) -> bool:
        above = ownership.owners(self._ledger, self.state, self.run)
        states = [self.state, *(owner.state for owner in above)]
        return any(tool in each.allowed and tool in self._ledger.allowed(each) for each in states)

    def _child(self, step: Step) -> tuple[Run | None, Usage]:
        found = ownership.child_of(self._ledger, step)
        if found and found.run.ended:
            return found.run, ownership.spent_for(self._ledger, self.state, step)
        return found.run if found else None, NOTHING
