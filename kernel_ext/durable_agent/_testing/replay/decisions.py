"""Compares the recorded decisions of hooks with the decisions of the current hooks."""

import dataclasses

from ..._core import events as e
from ..._core import hooks
from ..._core.actions import RunHooks
from ..._core.data import Json
from ..._core.state import Step
from ..._features.hooks import rewrites, runner
from ..._runtime.engine import Engine
from ..._runtime.plan_inputs import PlanInputsBuilder
from .comparison import Differs, same
from .stage import Stage

_NOTIFICATION_POINTS = ("gate_open", "session_end")
"""Hooks at these points exist only for their side effects, so a replay never calls them."""


class Decisions:
    def __init__(self, stage: Stage, engine: Engine) -> None:
        self._stage, self._engine = stage, engine

    def recorded(self, here: PlanInputsBuilder, event: e.HookDecided, answer: Json) -> None:
        """Check a recorded decision. Call this before the event is applied to the state."""
        if not event.about.startswith("end/"):
            self._stage.decisions += 1
            step = here.state.step(event.step) if event.step else None
            self._compare(here, RunHooks(event.point, step, event.about, answer), event)

    def unasked(
        self, here: PlanInputsBuilder, point: e.Point, step: Step | None = None, answer: Json = None
    ) -> None:
        """If no decision was recorded at this point, check that current hooks change nothing."""
        if not (step.decided(point) if step else here.run.decisions.get(point)):
            blank = e.HookDecided(point=point, run=here.run.id, step=step.number if step else None)
            self._compare(here, RunHooks(point, step, "", answer), blank)

    def after(self, here: PlanInputsBuilder, step: Step) -> None:
        has_result = step.status == "done" or (step.status == "failed" and step.kind != "model")
        if (
            has_result
            and step.attempts
            and step.kind in ("model", "tool", "task")
            and not step.unreviewed
        ):
            self.unasked(here, hooks.point_after(step), step)

    def _compare(
        self, here: PlanInputsBuilder, run_hooks: RunHooks, recorded: e.HookDecided
    ) -> None:
        assert here.agent is not None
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
        describe = self._engine.scheduler.hook_runner._describe
        if current_hooks or recorded.rewritten:
            event, request = describe(state, here.run, here.agent, run_hooks)
        if current_hooks:
            decided = runner._decide(current_hooks, event, request, now, notify_only=False)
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
