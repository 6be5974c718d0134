"""Answers `plan`'s questions about one run, and finds the code for its steps."""

import functools
from typing import TYPE_CHECKING

from .._core import rollback
from .._core.actions import Fate, Verdict, World
from .._core.answers import Misfit, Unread
from .._core.data import Json
from .._core.progress import Progress
from .._core.settings import ToolSpec
from .._core.state import Line, Run, Step
from .._core.step_kinds import CHILD_KINDS
from .._core.usage import NOTHING, Usage
from .._features.children import ownership
from .._features.inputs.input_checks import RunChecks
from .._features.workflows import mailbox
from .._tools.interface import Tool
from .agents import AgentSource, Definition, registry

if TYPE_CHECKING:
    from .engine import Engine


class Situation:
    __slots__ = ("_custody", "_ledger", "_scheduler", "agent", "line", "run")

    def __init__(self, engine: "Engine", line: Line, run: Run, agent: Definition | None) -> None:
        self._ledger, self._scheduler = engine.ledger, engine.scheduler
        self._custody = engine.custody
        self.line, self.run, self.agent = line, run, agent

    def world(self) -> World:
        ledger, line, run, agent = self._ledger, self.line, self.run, self.agent
        flights = self._scheduler.attempts.flights
        return World(
            now=self._scheduler.alarms.clock(),
            agent=agent.spec if agent else None,
            fate=self._fate,
            in_flight=lambda step: step.id in flights,
            verdict=self.verdict,
            started_elsewhere=functools.partial(ownership.started_elsewhere, ledger, line, run),
            read_answer=self._read_answer,
            transcript=lambda: ledger.transcript(line),
            is_here=ledger.is_here,
            is_allowed=self._is_allowed,
            spent=lambda: ownership.usage_of(ledger, line, run),
            child=self._child,
            tool=self._spec,
            progress=self._progress,
            is_working=self._is_working,
            signalled=self._signalled,
            undoing=self,
            unlisted=agent.unlisted if agent else lambda call: None,
            inputs=RunChecks(self._scheduler.inputs, line, run),
        )

    def tool(self, step: Step) -> Tool | None:
        """What a tool call, a task or an undo would run now."""
        if self.agent is None or rollback.is_of_a_child(step):
            return None
        if step.kind == "undo":
            effect = self.tool(made := self.line.step(step.parent or 0))
            self._scheduler.verdicts.imports(self.line.id, made, effect)
            return effect.undo.latest() if effect and effect.undo else None
        if step.kind == "task" and (program := self.agent.program):
            bound = self._scheduler.replays.bound(self.line, self.run, step.key)
            tool = program.current(bound) if bound else self.agent.tools.get(step.name)
        else:
            tool = self.agent.tools.get(step.name) if step.kind == "tool" else None
        return tool and self._scheduler.bindings.version_of(self.line, self.run, tool)

    def delegate(self, step: Step) -> AgentSource | None:
        """The agent or the workflow of the step's child, if the code at hand says which."""
        if step.kind == "undo":
            return self.delegate(self.line.step(step.parent or 0))
        if step.kind in CHILD_KINDS:
            bound = self._scheduler.replays.bound(self.line, self.run, step.key)
            return registry.current(bound) if bound else None
        tool = self.tool(step)
        self._scheduler.verdicts.imports(self.line.id, step, tool)
        return tool.delegate if tool else None

    def verdict(self, step: Step) -> Verdict | None:
        tool = self.tool(step)
        return self._scheduler.verdicts.get(self.line.id, step, tool) if tool else None

    def inverse(self, step: Step) -> str | None:
        tool = self.tool(step)
        return tool.undo.spec.name if tool and tool.undo else None

    def find(self, session: str, run: str) -> tuple[Line, Run] | None:
        return ownership.find(self._ledger, session, run)

    def _read_answer(self, text: str) -> Json | Misfit | Unread:
        agent, jobs = self.agent, self._scheduler.jobs
        assert agent is not None
        if not agent.answer_runs_code:
            return agent.read_answer(text)
        state = (text, id(agent.output), self.run.failed_seq)
        read = jobs.outcome(
            self.line, self.run, self.run.id, state, lambda: agent.read_answer(text)
        )
        return read.result() if read else Unread()

    def _fate(self, epoch: int) -> Fate:
        return self._custody.fate(self.line.id, epoch)

    def _spec(self, step: Step) -> ToolSpec | None:
        tool = self.tool(step)
        return tool.spec if tool else None

    def _progress(self) -> Progress | None:
        program = self.agent and self.agent.program
        return self._scheduler.replays.progress(self.line, self.run, program) if program else None

    def _is_working(self) -> bool:
        return self._scheduler.replays.is_working(self.line, self.run)

    def _signalled(self, step: Step) -> float | None:
        return mailbox.signalled(self._ledger, self.line, self.run, step)

    def _is_allowed(self, tool: str) -> bool:
        above = ownership.owners(self._ledger, self.line, self.run)
        lines = [self.line, *(owner.line for owner in above)]
        return any(tool in each.allowed and tool in self._ledger.allowed(each) for each in lines)

    def _child(self, step: Step) -> tuple[Run | None, Usage]:
        found = ownership.child_of(self._ledger, step)
        if found and found.run.ended:
            return found.run, ownership.spent_for(self._ledger, self.line, step)
        return found.run if found else None, NOTHING
