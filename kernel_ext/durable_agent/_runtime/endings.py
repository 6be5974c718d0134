"""Ends attempts, steps and runs. Children end first, so that none outlives its parent step."""

from collections.abc import Iterable
from dataclasses import replace

from .._core import events as e
from .._core.closing import close_steps
from .._core.data import as_text
from .._core.decisions import withhold_unseen
from .._core.errors import NotFound
from .._core.exact_values import readable
from .._core.message_steps import leftovers
from .._core.retries import Failure
from .._core.state import Run, SessionState
from . import run_tree
from .calls import RunningAttempt, Success
from .engine import Ending, Engine, Feature


def write(engine: Engine, state: SessionState, event: e.Event) -> None:
    """Write an event of a session. If it ends a step or a run, apply the consequences first."""
    cache = engine.cache
    if isinstance(event, e.StepEnded):
        step = state.step(event.step)
        found = run_tree.children_of(cache, step) if step.children else []
        # A call that succeeds may have meant its child run to continue.
        if event.status != "done":
            for child in found:
                owner = next(run_tree.owners(cache, child.state, child.run), None)
                if owner and owner.step is step and not child.run.ended:
                    cancel(engine, child.state, child.run, "The step that it worked for has ended.")
        if found and event.delegated is None:
            event = replace(event, delegated=run_tree.spent_for(cache, state, step))
        engine.attempts.abandon(step)
    elif isinstance(event, e.RunEnded) and not event.resumable:
        for withheld in withhold_unseen(state.runs[event.run]):
            engine.write(state.id, withheld)
    engine.write(state.id, event)


def settle(engine: Engine, attempt: RunningAttempt, result: Success | Failure) -> None:
    """Write the outcome of an attempt that has ended, if its step still waits for it."""
    awaited = engine.attempts.is_current(attempt)
    try:
        state = engine.cache.state_of(attempt.session)
    except NotFound:
        engine.attempts.remove(attempt)
        raise
    engine.attempts.complete(attempt, whole=isinstance(result, Success))
    engine.agenda.wake(state.id)
    step = state.step(attempt.step)
    if not awaited:
        if step.status == "interrupted":
            text = as_text(readable(result.output)) if isinstance(result, Success) else result.error
            engine.write(state.id, e.StepOutlived(step=step.number, result=text))
        attempt.discard()
    # After a commit that raised, the outcome may already be stored.
    elif step.status == "running" and len(step.attempts) == attempt.attempt:
        events = attempt.outcome(state, step, result)
        for scope in attempt.scopes:
            events = scope.commit(state, step, events)
        for event in events:
            write(engine, state, event)


def cancel(engine: Engine, state: SessionState, run: Run, reason: str) -> None:
    finish(engine, state, run, e.RunEnded(run=run.id, status="cancelled", reason=reason), reason)


def finish(engine: Engine, state: SessionState, run: Run, ended: e.RunEnded, what: str) -> None:
    for child in run_tree.children(engine.cache, run):
        if child.run.owner and child.run.owner[0] == state.id and not child.run.over:
            cancel(engine, child.state, child.run, "The run that it worked for has ended.")
    for event in close_steps(run, what):
        write(engine, state, event)
    for event in [*withhold_unseen(run), ended, *leftovers(state, run)]:
        engine.write(state.id, event)
    engine.agenda.wake(state.id)


def announce(engine: Engine, records: Iterable[e.Record]) -> None:
    """Tell the features about each run that has ended, and each session that has been archived.

    The scheduler calls this with the staged records, before their commit. On PostgreSQL, it is also
    called with the records that other processes have committed.

    A session that another process has leased is skipped, because that process announces it.
    """
    for record in records:
        if not isinstance(event := record.event, e.RunEnded | e.SessionArchived):
            continue
        if engine.coordinator.is_held_elsewhere(record.stream):
            continue
        state = engine.cache.state_of(record.stream)
        is_single_run = engine.cache.entry(state.id).created.cause in ("run", "child")
        if isinstance(event, e.RunEnded):
            run, ends_session = state.runs[event.run], is_single_run and not event.resumable
            engine.jobs.cancel_writes(state.id, run.id)
        elif latest := state.latest:
            run, ends_session = latest, not (is_single_run and latest.over)
        else:
            continue
        for feature in engine.defining(Feature.on_end):
            feature.on_end(Ending(state, run, record, ends_session))
