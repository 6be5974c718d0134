"""Compares the recorded decisions of hooks with the decisions of the current hooks."""

import dataclasses

from ..._core import events as e
from ..._core.data import Json
from ..._core.decisions import is_reviewable, point_after
from ..._core.state import Step
from ..._features.hooks import rewrites
from ..._features.hooks.calling import decide, describe
from ..._features.hooks.rules import RunHooks
from ..._runtime.interfaces import Turn
from .comparison import Differs, same
from .stage import Stage

_NOTIFICATION_POINTS = ("gate_open", "session_end")
"""Hooks at these points exist only for their side effects, so a replay never calls them."""


class Decisions:
    def __init__(self, stage: Stage, session: str) -> None:
        self._stage, self._session = stage, session

    def recorded(self, here: Turn, event: e.HookDecided, answer: Json) -> None:
        """Check a recorded decision. Call this before the event is applied to the state."""
        if not event.about.startswith("end/"):
            self._stage.decisions += 1
            step = here.state.step(event.step) if event.step else None
            self._compare(here, RunHooks(event.point, step, event.about, answer), event)

    def unasked(
        self, here: Turn, point: e.Point, step: Step | None = None, answer: Json = None
    ) -> None:
        """If no decision was recorded at this point, check that current hooks change nothing."""
        if not (step.decided(point) if step else here.run.decisions.get(point)):
            blank = e.HookDecided(point=point, run=here.run.id, step=step.number if step else None)
            self._compare(here, RunHooks(point, step, "", answer), blank)

    def after(self, here: Turn, step: Step) -> None:
        if is_reviewable(step) and not step.unreviewed:
            self.unasked(here, point_after(step), step)

    def _compare(self, here: Turn, run_hooks: RunHooks, recorded: e.HookDecided) -> None:
        point, step, state = run_hooks.point, run_hooks.step, here.state
        now = e.HookDecided(point=point, run=here.run.id)
        current_hooks, request = here.agent.hooks.get(point), None
        if current_hooks and not (self._stage.live_hooks and point not in _NOTIFICATION_POINTS):
            if point not in _NOTIFICATION_POINTS:
                self._stage.note('Hooks were not called. With hooks="live", they are checked too.')
            return
        if step:
            number = step.number
        elif point == "run_end":
            number = len(state.steps)
        else:
            number = len(state.steps) + 1
        what = f"what the {point} hooks decide"
        if current_hooks or recorded.rewritten:
            event, request = describe(self._session, state, here.run, here.agent, run_hooks)
        if current_hooks:
            decided = decide(current_hooks, event, request, now, notify_only=False)
            if isinstance(decided, str):
                raise Differs(number, what, "They answer.", decided)
            is_final = step and step.approved and point == "before_tool"
            now = dataclasses.replace(decided, rewritten=False) if is_final else decided

        def in_words(decision: e.HookDecided) -> Json:
            if decision.blocked is not None:
                return f"Blocked: {decision.blocked}"
            if request and (recorded.rewritten or now.rewritten):
                sent = rewrites.apply(request, decision.value) if decision.rewritten else request
                return rewrites.as_chat(sent)
            return {"rewritten": decision.value} if decision.rewritten else "No change."

        same(number, what, in_words(recorded), in_words(now))
