"""Starts the work that brings an out-of-date run up to date."""

from collections.abc import Iterable

from ..._core import events as e
from ..._core.state import Run, SessionState
from ..._runtime import commands
from ..._runtime.engine import Engine
from ..sessions import branches
from .comparing import Finding
from .traces import Place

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
    sessions = engine.ledger.catalog.sessions
    live = [p for p in dict.fromkeys(sources) if p[0] in sessions and not sessions[p[0]].archived]
    if live:
        redone = e.RunRedone(
            run=run.id,
            request=run.request,
            sources=live[:MOST_SOURCES],
            changed=list(changed),
            from_step=from_step,
        )
        engine.ledger.write(state.id, redone)


def branch_alone(
    engine: Engine, state: SessionState, run: Run, upto: int, name: str
) -> SessionState:
    """Branch a run that has a session of its own. The old session keeps its name."""
    session, family = branches.new_id(), engine.ledger.entry(state.id).created.family
    created = e.SessionCreated(name=name, cause="edit", family=family, parent=state.id, upto=upto)
    engine.ledger.write(session, created)
    commands.cancel(engine, state, run, f"It was redone as {name!r}, after a change.")
    return engine.ledger.state_of(session)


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
