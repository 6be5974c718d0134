"""The user's commands on runs and sessions: pause, stop, resume and archive.

A command runs on the commit loop, and makes its checks before it writes.
"""

import time
from contextvars import Context

from ..._core import events as e
from ..._core.closing import cut_off
from ..._core.state import Run, SessionState
from ..._runtime import run_tree
from ..._runtime.continuing import require_live
from ..._runtime.engine import Engine
from ..._runtime.run_status import LONG_SLEEP
from ..._runtime.settings import this_process
from ..budgets.rules import out_of_turns, over_budget
from ..reuse.interceptor import Reuses

RESTART_WINDOW = 1.0
"""A shutdown within this many seconds of an interrupt means that a restart caused the interrupt."""


def pause(engine: Engine, state: SessionState, run: Run) -> None:
    if not run.ended and not (run.paused and run.paused.cause == "user"):
        reason = "It was paused. resume() goes on with it."
        engine.write(state.id, e.RunPaused(run=run.id, cause="user", reason=reason))


def stop(engine: Engine, state: SessionState, run: Run) -> None:
    """Pause a run for the Stop button or Ctrl-C. A run that waits for a person is not changed."""
    soon = engine.clock() + LONG_SLEEP
    has_short_sleep = any(
        step.kind == "sleep" and (step.due or 0) < soon for step in run.open.values()
    )
    if not (run.status in ("running", "queued") or (has_short_sleep and run.status == "waiting")):
        return
    if this_process.leaving or state.id in engine.cache.catalog.moves.gone:
        return
    reason = "It was stopped. Run its cell again to go on."
    engine.write(state.id, e.RunPaused(run=run.id, cause="stop", reason=reason))
    engine.stops[state.id, run.id] = time.monotonic()
    for step in run.open.values():
        if step.kind == "model" and step.id in engine.attempts.running:
            engine.attempts.abandon(step)
            engine.write(state.id, cut_off(step, "The reply was stopped.", engine.clock()))


def lift_restart_stops(engine: Engine, shutdown_at: float) -> None:
    """Undo the pauses that a kernel restart's interrupt caused. Safe to call from any thread.

    Such a pause may be in the commit that is being made right now.
    """
    with engine.loop.lock:
        stops = [key for key, when in engine.stops.items() if shutdown_at - when < RESTART_WINDOW]

    def lift() -> None:
        for state, run in [engine.cache.locate(*key) for key in stops]:
            if run.paused and run.paused.cause == "stop":
                engine.write(state.id, e.RunResumed(run=run.id))

    if stops:
        engine.loop.call(lift)


def resume(engine: Engine, state: SessionState, run: Run, context: Context | None = None) -> None:
    if run.over:
        return
    require_live(engine, state)
    if context is not None:
        engine.bindings.offer_context(state.id, run.id, context)
    cache = engine.cache
    # A subagent and its parent runs resume together.
    for place in [*run_tree.descendants(cache, run), *run_tree.owners(cache, state, run)]:
        _resume_one(engine, place.state, place.run)
    _resume_one(engine, state, run)


def _resume_one(engine: Engine, state: SessionState, run: Run) -> None:
    # Choose the agent before `RunResumed` is written, because a newer agent takes over a run while
    # that run is stuck.
    source = engine.bindings.agent_of(state, run)
    engine.feature(Reuses).accept(state, run)
    if (run.paused or run.ended) and not run.over:
        turns, granted = False, None
        if run.paused and run.paused.cause == "limit":
            known = run.configured and run.configured.agent
            is_here = source and not engine.coordinator.is_elsewhere(state)
            agent = source.__definition__().spec if source and is_here else known
            spent = run_tree.usage_of(engine.cache, state, run)
            turns = not agent or out_of_turns(run, agent)
            granted = spent if agent and over_budget(run, agent, spent) else None
        engine.write(state.id, e.RunResumed(run=run.id, extra_turns=turns, granted=granted))
    engine.drive(state.id, run)


def archive(engine: Engine, state: SessionState) -> None:
    if engine.cache.entry(state.id).archived:
        return
    is_gone = state.id in engine.cache.catalog.moves.gone
    if not is_gone:
        for run in list(state.unfinished.values()):
            if not run.ended and (run.paused is None or run.paused.rule.lifts_itself):
                paused = e.RunPaused(run=run.id, cause="user", reason="Its session was archived.")
                engine.write(state.id, paused)
    engine.write(state.id, e.SessionArchived())
    for step in state.steps:
        for child in run_tree.children_of(engine.cache, step):
            if engine.cache.entry(child.state.id).created.owner == state.id:
                archive(engine, child.state)
