"""Notifies hooks and stops services when a run or a session ends."""

import contextlib
from typing import TYPE_CHECKING

from ..._core import events as e
from ..._core.actions import RunHooks
from ..._core.errors import InvalidInput

if TYPE_CHECKING:
    from ..._runtime.engine import Engine


def handle_endings(engine: "Engine", records: list[e.Record]) -> None:
    """Handle each `RunEnded` and `SessionArchived` event among the records.

    A session that another process has leased is skipped, because that process handles it.
    """
    ledger, scheduler = engine.ledger, engine.scheduler
    for session, seq, _, _, event in records:
        if not isinstance(event, e.RunEnded | e.SessionArchived):
            continue
        if engine.coordinator.is_held_elsewhere(session):
            continue
        state = ledger.state_of(session)
        points: list[e.Point] = []
        is_single_run = ledger.entry(session).created.cause in ("run", "child")
        if isinstance(event, e.RunEnded):
            run = state.runs[event.run]
            scheduler.hook_runner.forget(session, run.id)
            scheduler.harnesses.end_run(session, run.id)
            # Hooks have already seen an answer before it was given, and a failure when it happened.
            is_unreported = event.resumable or not (event.status == "failed" and run.failed_seq)
            is_unreported |= bool(run.rollback)
            if event.status != "done" and is_unreported:
                points.append("run_end")
            ends_session = is_single_run and not event.resumable
        elif latest := state.latest:
            run, ends_session = latest, not (is_single_run and latest.over)
        else:
            continue
        if ends_session:
            points.append("session_end")
            scheduler.services.end_session(session)
        source = scheduler.agent_of(state, run) if points else None
        with contextlib.suppress(InvalidInput):
            agent = source._definition() if source else None
            if agent and agent.hooks:
                actions = [RunHooks(p, None, f"end/{seq}") for p in points if p in agent.hooks]
                scheduler.hook_runner.ask(state, run, agent, *actions)
