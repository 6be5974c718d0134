"""What follows the end of a run or of a session: hooks are told, and services stop."""

import contextlib
from typing import TYPE_CHECKING

from ..._core import events as e
from ..._core.actions import RunHooks
from ..._core.errors import InvalidInput

if TYPE_CHECKING:
    from ..._runtime.engine import Engine


def say(engine: "Engine", records: list[e.Record]) -> None:
    """For the endings among these. A process that holds the session does so for itself."""
    ledger, scheduler = engine.ledger, engine.scheduler
    for session, seq, _, _, event in records:
        if not isinstance(event, e.RunEnded | e.SessionArchived):
            continue
        if engine.coordinator.is_held_elsewhere(session):
            continue
        state, points = ledger.state_of(session), list[e.Point]()
        is_own = ledger.entry(session).created.cause in ("run", "child")
        if isinstance(event, e.RunEnded):
            run = state.runs[event.run]
            scheduler.hook_runner.forget(session, run.id)
            scheduler.harnesses.end_run(session, run.id)
            # The hooks have seen an answer before it was given, and a failure when it came.
            is_news = event.resumable or not (event.status == "failed" and run.failed_seq)
            is_news |= bool(run.rollback)
            points += ["run_end"] if event.status != "done" and is_news else []
            is_end = is_own and not event.resumable
        elif latest := state.latest:
            run, is_end = latest, not (is_own and latest.over)
        else:
            continue
        if is_end:
            points.append("session_end")
            scheduler.services.end_session(session)
        source = scheduler.agent_of(state, run) if points else None
        with contextlib.suppress(InvalidInput):
            agent = source._definition() if source else None
            if agent and agent.hooks:
                told = [RunHooks(p, None, f"end/{seq}") for p in points if p in agent.hooks]
                scheduler.hook_runner.ask(state, run, agent, *told)
