"""Ends steps and runs, children first, so that no child run outlives its parent step."""

from dataclasses import replace
from typing import TYPE_CHECKING

from .._core import agent_loop, hooks
from .._core import events as e
from .._core.closing import close_steps
from .._core.state import Run, SessionState
from .._features.children import ownership

if TYPE_CHECKING:
    from .engine import Engine


def write(engine: "Engine", state: SessionState, event: e.Event) -> None:
    """Write an event of a session. If it ends a step or a run, apply the consequences first."""
    ledger = engine.ledger
    if isinstance(event, e.StepEnded):
        step = state.step(event.step)
        found = ownership.children_of(ledger, step) if step.children else []
        # A call that succeeds may have meant its child run to continue.
        if event.status != "done":
            for child in found:
                owner = next(ownership.owners(ledger, child.state, child.run), None)
                if owner and owner.step is step and not child.run.ended:
                    cancel(engine, child.state, child.run, "The step that it worked for has ended.")
        if found and event.delegated is None:
            event = replace(event, delegated=ownership.spent_for(ledger, state, step))
        engine.scheduler.attempts.abandon(step)
    elif isinstance(event, e.RunEnded) and not event.resumable:
        for withheld in hooks.withhold_unseen(state.runs[event.run]):
            ledger.write(state.id, withheld)
    ledger.write(state.id, event)


def cancel(engine: "Engine", state: SessionState, run: Run, reason: str) -> None:
    finish(engine, state, run, e.RunEnded(run=run.id, status="cancelled", reason=reason), reason)


def finish(engine: "Engine", state: SessionState, run: Run, ended: e.RunEnded, what: str) -> None:
    for child in ownership.children(engine.ledger, run):
        if child.run.owner and child.run.owner[0] == state.id and not child.run.over:
            cancel(engine, child.state, child.run, "The run that it worked for has ended.")
    for event in close_steps(run, what):
        write(engine, state, event)
    for event in [*hooks.withhold_unseen(run), ended, *agent_loop.leftovers(state, run)]:
        engine.ledger.write(state.id, event)
    engine.scheduler.wake(state.id)
