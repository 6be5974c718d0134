"""Runs hooks in jobs, and stores their decisions."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..._core import events as e
from ..._core.actions import RuntimeAction
from ..._core.errors import InvalidInput
from ..._core.state import Run, SessionState, Step
from ..._core.step_kinds import CODE_KINDS
from ..._integrations.models.interface import Request
from ..._runtime.agents import Definition
from ..._runtime.engine import Ending
from ..._runtime.interfaces import Interceptor, Turn
from ..._tools.hooks import HookEvent
from ..inputs.input_records import CallRecord
from . import rules
from .calling import decide, describe

_Decision = e.HookDecided | str
"""What hooks decided, or else the text of their error."""


class Hooks(Interceptor):
    actions = (rules.RunHooks,)
    before_run = staticmethod(rules.before_run)
    amend = staticmethod(rules.amend)

    def perform(self, turn: Turn, action: RuntimeAction) -> bool:
        assert isinstance(action, rules.RunHooks)
        if not self.engine.is_draining(turn.state, turn.run):
            self._ask(turn.state, turn.run, turn.agent, [action], is_over=False)
        return False

    def on_end(self, ending: Ending) -> None:
        """Notify the hooks of an ending that they have not seen. They cannot change it."""
        state, run, record, ends_session = ending
        points: list[e.Point] = []
        if isinstance(event := record.event, e.RunEnded) and event.status != "done":
            # Hooks have already seen an answer before it was given, and a failure when it happened.
            was_reported = event.status == "failed" and run.failed_seq and not event.resumable
            if run.rollback or not was_reported:
                points.append("run_end")
        if ends_session:
            points.append("session_end")
        source = self.engine.bindings.agent_of(state, run) if points else None
        with contextlib.suppress(InvalidInput):
            agent = source.__definition__() if source else None
            wanted = [point for point in points if agent and point in agent.hooks]
            if agent and wanted:
                actions = [rules.RunHooks(point, None, f"end/{record.seq}") for point in wanted]
                self._ask(state, run, agent, actions, is_over=True)

    def _ask(
        self,
        state: SessionState,
        run: Run,
        agent: Definition,
        actions: Sequence[rules.RunHooks],
        *,
        is_over: bool,
    ) -> None:
        """Run the hooks of these points in order, in one job."""
        engine, first = self.engine, actions[0]
        number = first.step.number if first.step else None
        key = ((run.id, first.point, first.about), number)
        if engine.jobs.has(state.id, key):
            return
        name = engine.cache.entry(state.id).name
        shown = [(each, *describe(name, state, run, agent, each)) for each in actions]

        def ask(action: rules.RunHooks, event: HookEvent, request: Request | None) -> _Decision:
            blank = e.HookDecided(point=action.point, run=run.id, step=number, about=action.about)
            record = CallRecord(engine, state.id, run.id, None)
            record.begin(agent.dependencies)
            hooks = agent.hooks.get(action.point, [])
            decided = decide(hooks, event, request, blank, notify_only=is_over)
            record.end()
            record.post()
            return decided

        def store(decisions: Sequence[_Decision]) -> None:
            for decided in decisions:
                self._store(state.id, run.id, decided, is_over)

        def work() -> Callable[[], None]:
            return functools.partial(store, [ask(*each) for each in shown])

        engine.jobs.start(state, run, key, None, work, writes=True)

    def _store(self, session: str, run_id: str, decided: _Decision, is_over: bool) -> None:
        """Write the hooks' decision, unless it is no longer needed."""
        state, run = self.engine.cache.locate(session, run_id)
        if isinstance(decided, str):
            # Nothing was decided, so the hook is asked again when the run is resumed.
            if not (run.ended or run.paused):
                failed = e.RunEnded(run=run.id, status="failed", reason=decided, resumable=True)
                self.engine.write(session, failed)
            return
        step = state.step(decided.step) if decided.step else None
        if (is_over or not run.over) and _is_still_asked(step, decided.point):
            if step and step.approved and decided.point == "before_tool":
                decided = replace(decided, rewritten=False, value=None)
            self.engine.write(session, decided)


def _is_still_asked(step: Step | None, point: str) -> bool:
    return step is None or (step.unreviewed if point.startswith("after") else not step.outcome)


class ToolHooks(Interceptor):
    """The `before_tool` hooks come early in the list, because they may change the arguments."""

    kinds = CODE_KINDS
    before_step = staticmethod(rules.before_tool)


class ModelHooks(Interceptor):
    """The `before_model` hooks come late in the list, because they must see the final request."""

    kinds = ("model",)
    before_step = staticmethod(rules.before_model)
