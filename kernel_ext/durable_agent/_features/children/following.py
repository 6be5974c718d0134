"""Keeps child runs running while a step waits for them, and wakes that step when they end."""

from ..._core.actions import RuntimeAction
from ..._core.state import Run, SessionState
from ..._core.usage import NOTHING
from ..._runtime import run_tree
from ..._runtime.engine import Engine
from ..._runtime.interfaces import Interceptor, Turn
from . import rules


class Children(Interceptor):
    kinds = None
    actions = (rules.Follow,)
    while_running = staticmethod(rules.while_running)

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._followers: dict[str, dict[str, str]] = {}
        """By a child's session and run, the session that waits for it."""

    def gather(self, turn: Turn) -> None:
        cache = self.engine.cache
        for step in turn.running:
            if step.child and (found := run_tree.child_of(cache, step)):
                spent = run_tree.spent_for(cache, turn.state, step) if found.run.ended else NOTHING
                turn.note(rules.Child(found.run, spent), step)

    def perform(self, turn: Turn, action: RuntimeAction) -> bool:
        assert isinstance(action, rules.Follow)
        engine, agenda, step, parent = self.engine, self.engine.agenda, action.step, turn.state.id
        for state, run, _ in run_tree.children_of(engine.cache, step):
            is_followed = self._followers.get(state.id, {}).get(run.id) == parent
            is_stuck = state.id in agenda.blocked or state.id in agenda.lacking
            if is_followed and not (is_stuck or parent in agenda.with_children):
                continue
            agenda.blocked.discard(state.id)
            if step.child:
                self._followers.setdefault(state.id, {})[run.id] = parent
                if delegate := turn.delegate(step):
                    engine.bindings.bind(state.id, run.id, delegate, 0, pinned=True)
            # Any other child is resumed by the code that started it, with that code's own agent.
            if step.child or agenda.runs(state.id):
                engine.drive(state.id)
        return False

    def after_planning(self, state: SessionState, run: Run) -> None:
        for child, parent in list(self._followers.get(state.id, {}).items()):
            if child not in state.runs or state.runs[child].ended:
                del self._followers[state.id][child]
                self.engine.agenda.wake(parent)

    def forget(self, session: str) -> None:
        self._followers.pop(session, None)
