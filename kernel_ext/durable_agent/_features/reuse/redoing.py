"""Starts the work that brings an out-of-date run up to date, or keeps an earlier result."""

from collections.abc import Iterable

from ..._core import events as e
from ..._core.errors import InvalidInput
from ..._core.repeats import Precedent
from ..._core.state import Run, SessionState, Step
from ..._runtime import branches, endings
from ..._runtime.continuing import cancel_run, continue_session
from ..._runtime.engine import Engine
from ..._runtime.run_tree import Place
from ..approval.commands import require_open_gate
from ..sandboxes.snapshots import SessionSnapshots
from .comparing import Finding
from .precedents import changed_documents, events_to_reuse, has_other_sandbox

MOST_SOURCES = 32


def note_sources(
    engine: Engine,
    state: SessionState,
    run: Run,
    sources: Iterable[Place],
    changed: Iterable[str] = (),
    from_step: int | None = None,
) -> None:
    """Let the run reuse results from these earlier runs, which are listed best first."""
    sessions = engine.cache.catalog.sessions
    live = [p for p in dict.fromkeys(sources) if p[0] in sessions and not sessions[p[0]].archived]
    if live:
        redone = e.RunRedone(
            run=run.id,
            request=run.request,
            sources=live[:MOST_SOURCES],
            changed=list(changed),
            from_step=from_step,
        )
        engine.write(state.id, redone)


def branch_alone(
    engine: Engine, state: SessionState, run: Run, upto: int, name: str
) -> SessionState:
    """Branch a run that has a session of its own. The old session keeps its name."""
    session, family = branches.new_id(), engine.cache.entry(state.id).created.family
    created = e.SessionCreated(name=name, cause="edit", family=family, parent=state.id, upto=upto)
    engine.write(session, created)
    cancel_run(engine, state, run, f"It was redone as {name!r}, after a change.")
    return engine.cache.state_of(session)


def continue_in(
    engine: Engine, branch: SessionState, found: Finding, others: Iterable[Place]
) -> Run:
    """Return the run to continue in `branch`, and record which results it may reuse.

    The branch has inherited the run up to its first call that is out of date.
    """
    assert found.call is not None
    run = branch.runs[found.trace.place[1]]
    sources = [found.trace.place, *others]
    note_sources(engine, branch, run, sources, found.changed, found.call.number)
    return run


def keep(engine: Engine, state: SessionState, step: Step) -> None:
    """Keep the result that the call had with its earlier inputs, instead of calling again."""
    if step.reused and step.approved:
        return
    require_open_gate(engine, state, step)
    gate, sessions = step.gate, engine.cache.catalog.sessions
    if not (gate and gate.earlier and gate.earlier[0] in sessions):
        raise InvalidInput(
            f"Step {step.number} has no earlier result to keep. Nothing was changed. "
            "Approve the call or deny it."
        )
    home = engine.cache.state_of(gate.earlier[0])
    earlier = home.step(gate.earlier[1])
    precedent = Precedent(home, home.runs[earlier.run or ""], earlier)
    if changed_documents(state, precedent, {change.name for change in earlier.changes}):
        raise InvalidInput(
            f"The earlier result of step {step.number} changed a document that is different now, "
            "so it cannot be kept. Nothing was changed. Approve the call or deny it."
        )
    if earlier.number in SessionSnapshots.of(home).by_step and has_other_sandbox(state, precedent):
        raise InvalidInput(
            f"The earlier result of step {step.number} came from a sandbox that is different now, "
            "so it cannot be kept. Nothing was changed. Approve the call or deny it."
        )
    for event in events_to_reuse(state, step, precedent, kept=gate.inputs):
        endings.write(engine, state, event)
    continue_session(engine, state)
