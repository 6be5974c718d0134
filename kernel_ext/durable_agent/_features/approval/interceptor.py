"""Puts the rule of `_core/gates.py` before every call, and records the effects that it warns of."""

from dataclasses import dataclass

from ..._core import events as e
from ..._core.gates import CallCheck, GateFacts, gate
from ..._core.repeats import effect_name
from ..._core.settings import ToolSpec
from ..._core.state import Run, SessionState, Step
from ..._core.step_kinds import CODE_KINDS
from ..._runtime import run_tree
from ..._runtime.calls import CallScope, RunningAttempt
from ..._runtime.engine import Engine
from ..._runtime.event_cache import EventCache
from ..._runtime.interfaces import Interceptor, Turn
from ..._runtime.run_tree import RunLocation
from ..calls.attempt import ToolAttempt


@dataclass
class _StartedElsewhere:
    places: dict[str, str | None]
    """By the name of an effect."""


class Approval(Interceptor):
    kinds = CODE_KINDS
    before_step = staticmethod(gate)

    def gather_about(self, turn: Turn, step: Step) -> None:
        tool = turn.get(ToolSpec, step)
        if tool is None or turn.get(CallCheck, step) is None or step.failure:
            return
        cache, state, run = self.engine.cache, turn.state, turn.run
        places = [RunLocation(state, run, step), *run_tree.owners(cache, state, run)]
        is_redone = any(place.run.redone for place in places)
        may_repeat = tool.replay != "safe" or is_redone
        elsewhere = None
        if may_repeat:  # the answer may need a folder to be listed, so a turn asks once for a tool
            turn.note(known := turn.get(_StartedElsewhere) or _StartedElsewhere({}))
            if (name := effect_name(state, step)) not in known.places:
                known.places[name] = _started_elsewhere(cache, state, run, step)
            elsewhere = known.places[name]
        homes = (place.state for place in places if step.name in place.state.allowed)
        is_allowed = any(step.name in cache.allowed(home) for home in homes)
        turn.note(GateFacts(elsewhere, is_redone, is_allowed), step)

    def around(self, turn: Turn, step: Step, attempt: RunningAttempt) -> CallScope | None:
        assert isinstance(attempt, ToolAttempt)
        engine, catalog = self.engine, self.engine.cache.catalog
        if attempt.tool.spec.replay == "safe":
            return None if step.kind == "undo" else _SafeCall(attempt, turn.run.id)
        _note_effect(engine, turn.state, turn.run, step)
        # An open gate on a related branch must now warn about this call.
        for other in catalog.families[catalog.sessions[turn.state.id].created.family]:
            if other != turn.state.id:
                engine.agenda.wake(other)
        return None


@dataclass
class _SafeCall(CallScope):
    """Whether a safe call has an effect is known only when it ends."""

    attempt: ToolAttempt
    run: str

    def commit(self, state: SessionState, step: Step, outcome: list[e.Event]) -> list[e.Event]:
        is_shared = any(isinstance(each, e.StepEnded) and each.shared for each in outcome)
        if self.attempt.has_effect or is_shared:
            _note_effect(self.attempt.engine, state, state.runs[self.run], step)
        return outcome


def _started_elsewhere(cache: EventCache, state: SessionState, run: Run, step: Step) -> str | None:
    """Say where a related branch has already started this step's effect, if one has.

    A child's effects also count for its owners, because a fork of an owner starts a new child.
    """
    places = [RunLocation(state, run, step), *run_tree.owners(cache, state, run)]
    name = effect_name(state, step)
    found = (cache.started_elsewhere(place.state, place.run, name) for place in places)
    return next(filter(None, found), None)


def _note_effect(engine: Engine, state: SessionState, run: Run, step: Step) -> None:
    """Record that the step's effect has begun, for its run and for each of the run's owners."""
    for place in [RunLocation(state, run, step), *run_tree.owners(engine.cache, state, run)]:
        effect = e.EffectBegun(
            tool=effect_name(state, step),
            step=place.step.number,
            step_id=place.step.id,
            session=place.state.id,
            family=engine.cache.entry(place.state.id).created.family,
            run=place.run.id,
            request=place.run.request,
        )
        engine.write(e.JOURNAL_STREAM, effect)
