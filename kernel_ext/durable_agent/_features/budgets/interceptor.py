"""Pauses a run that has spent its budget, before its next model call."""

import contextlib
import functools

from ..._core.actions import Action, Position
from ..._core.errors import InvalidInput
from ..._core.state import Step
from ..._runtime import run_tree
from ..._runtime.interfaces import Interceptor, Turn
from . import rules


class Budgets(Interceptor):
    kinds = ("model",)
    before_run = staticmethod(rules.before_run)

    @staticmethod
    def before_step(here: Position, step: Step) -> Action | None:
        return rules.pause_if_spent(here)

    def gather(self, turn: Turn) -> None:
        if rules.has_budget(turn.agent.spec):
            turn.note(rules.Spent(run_tree.usage_of(self.engine.cache, turn.state, turn.run)))

    def may_plan(self, turn: Turn) -> bool:
        """A child stops once a parent has spent its budget. The parent is woken, and pauses."""
        engine = self.engine
        for state, run, _ in (
            run_tree.owners(engine.cache, turn.state, turn.run) if turn.run.owner else ()
        ):
            source = None if run.flow else engine.bindings.agent_of(state, run)
            with contextlib.suppress(InvalidInput):
                spec = source.__definition__().spec if source else None
                spent = functools.partial(run_tree.usage_of, engine.cache, state, run)
                if spec and rules.has_budget(spec) and rules.over_budget(run, spec, spent()):
                    engine.agenda.wake(state.id)
                    return False
        return True
