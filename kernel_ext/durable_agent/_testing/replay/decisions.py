"""What hooks decided, beside what today's decide."""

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

_ONLY_TOLD = ("gate_open", "session_end")
"""These are for reaching the world outside, so they are never called."""


class Decisions:
    def __init__(self, stage: Stage, engine: Engine) -> None:
        self._stage, self._engine = stage, engine

    def recorded(self, here: PlanInputsBuilder, event: e.HookDecided, answer: Json) -> None:
        """Before the decision is taken in."""
        if not event.about.startswith("end/"):
            self._stage.decisions += 1
            step = here.state.step(event.step) if event.step else None
            self._hold_to(here, RunHooks(event.point, step, event.about, answer), event)

    def unasked(
        self, here: PlanInputsBuilder, point: e.Point, step: Step | None = None, answer: Json = None
    ) -> None:
        """At a point that the recording passed. If it had no hook there, today's must not mind."""
        if not (step.decided(point) if step else here.run.decisions.get(point)):
            blank = e.HookDecided(point=point, run=here.run.id, step=step.number if step else None)
            self._hold_to(here, RunHooks(point, step, "", answer), blank)

    def after(self, here: PlanInputsBuilder, step: Step) -> None:
        told = step.status == "done" or (step.status == "failed" and step.kind != "model")
        if (
            told
            and step.attempts
            and step.kind in ("model", "tool", "task")
            and not step.unreviewed
        ):
            self.unasked(here, hooks.point_after(step), step)

    def _hold_to(self, here: PlanInputsBuilder, consult: RunHooks, recorded: e.HookDecided) -> None:
        assert here.agent is not None
        point, step, state = consult.point, consult.step, here.state
        now = e.HookDecided(point=point, run=here.run.id)
        todays, request = here.agent.hooks.get(point), None
        if todays and not (self._stage.live_hooks and point not in _ONLY_TOLD):
            if point not in _ONLY_TOLD:
                self._stage.note('Hooks were not called. With hooks="live", they are checked too.')
            return
        number = step.number if step else len(state.steps) + (point != "run_end")
        what = f"what the {point} hooks decide"
        describe = self._engine.scheduler.hook_runner._describe
        if todays or recorded.rewritten:
            event, request = describe(state, here.run, here.agent, consult)
        if todays:
            decided = runner._decide(todays, event, request, now, only_told=False)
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
