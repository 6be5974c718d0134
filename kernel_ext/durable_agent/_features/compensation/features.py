"""A rollback as a driver, an undo as an effect, and the command that starts a rollback."""

from ..._core import events as e
from ..._core.actions import Action, Position, Start
from ..._core.data import digest
from ..._core.errors import InvalidInput
from ..._core.state import Run, SessionState, Step
from ..._runtime import branches, run_tree
from ..._runtime.agents import AgentSource
from ..._runtime.attempts import intent_of
from ..._runtime.continuing import require_live
from ..._runtime.engine import Engine
from ..._runtime.event_cache import EventCache
from ..._runtime.interfaces import Driver, Interceptor, Turn
from ..._runtime.run_tree import Place
from ..._tools.interface import Tool
from ..calls.effect import ToolCalls
from ..calls.rules import before_call
from ..sessions import commands
from ..workflows.progress import Progress, Raised
from . import rules


def undoing_of(cache: EventCache, run: Run, turn: Turn | None = None) -> rules.Undoing:
    """The facts for rolling a run back. Without a `turn`, only recorded undos are known."""
    tools = ((step, turn.tool(step)) for step in rules.calls_of(run) if turn)
    inverses = {step.number: tool.undo.spec.name for step, tool in tools if tool and tool.undo}
    children: dict[Place, tuple[SessionState, Run]] = {}
    runs = [run]
    for each in runs:
        for place in (place for step in each.steps for place in step.children):
            if place not in children and (found := run_tree.find(cache, *place)):
                children[place] = found
                runs.append(found[1])
    return rules.Undoing(inverses, children)


class Rollback(Driver):
    at_once = 1
    propose = staticmethod(rules.propose)

    @staticmethod
    def drives(state: SessionState, run: Run) -> bool:
        return run.rollback is not None

    def gather(self, turn: Turn) -> None:
        if turn.run.rollback and not turn.run.open:
            turn.note(undoing_of(self.engine.cache, turn.run, turn))


class RollbackOnError(Interceptor):
    amend = staticmethod(rules.amend)

    def gather(self, turn: Turn) -> None:
        progress = turn.get(Progress)
        if not (progress and isinstance(progress.end, Raised)) or turn.run.rollback:
            return
        # The workflow fails only when its calls have ended, so nothing is undone until then.
        running = self.engine.attempts.running
        if not any(step.id in running and not step.called for step in turn.run.open.values()):
            turn.note(undoing_of(self.engine.cache, turn.run, turn))


class UndoCalls(ToolCalls):
    """An undo calls the inverse of a tool, or else rolls back a child run."""

    kinds = ("undo",)
    actions = ()

    @staticmethod
    def before_step(here: Position, step: Step) -> Action | None:
        return Start(step) if rules.is_of_a_child(step) else before_call(here, step)

    def tool(self, turn: Turn, step: Step) -> Tool | None:
        if rules.is_of_a_child(step):
            return None
        effect = turn.tool(made := turn.state.step(step.parent or 0))
        self.start_import(turn, made, effect)
        return effect.undo.latest() if effect and effect.undo else None

    def delegate(self, turn: Turn, step: Step) -> AgentSource | None:
        return turn.delegate(turn.state.step(step.parent or 0))

    def start(self, turn: Turn, step: Step) -> bool:
        if not rules.is_of_a_child(step):
            return super().start(turn, step)
        target, own = (step.input["session"], step.input["run"]), turn.run.rollback
        turn.write(intent_of(step, "safe", digest(step.input), target))
        if found := run_tree.find(self.engine.cache, *target):
            before, owner = found[1].rollback, (turn.state.id, step.number)
            error, again = before.error if before else None, bool(own and own.again)
            begun = e.RollbackBegun(run=target[1], error=error, again=again, owner=owner)
            branches.begin_rollback(self.engine, found[0], begun)
        return True


def roll_back(engine: Engine, state: SessionState, run: Run) -> None:
    require_live(engine, state)
    if any(run_tree.owners(engine.cache, state, run)):
        raise InvalidInput("Another run is waiting for this one. Cancel it, or roll that one back.")
    if run.rollback and not run.over:
        return commands.resume(engine, state, run)
    undoing = undoing_of(engine.cache, run)
    if run.rollback is None or rules.has_effects(state, run, undoing, again=True, own=False):
        error = run.rollback.error if run.rollback else None
        branches.begin_rollback(engine, state, e.RollbackBegun(run=run.id, error=error, again=True))
        engine.drive(state.id, run)
    return None
