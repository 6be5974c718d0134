"""What every command does before and after its own work: check the session, and drive it."""

from .._core.errors import InvalidInput
from .._core.state import Run, SessionState
from . import endings, run_tree
from .engine import Engine
from .run_status import missing_code


def require_live(engine: Engine, state: SessionState) -> None:
    entry = engine.cache.entry(state.id)
    engine.cache.catalog.require_here(state.id)
    if entry.archived:
        raise InvalidInput(
            f"The session {entry.name!r} is archived, so nothing more happens in it. "
            "Fork it, or use its name to start over."
        )


def continue_session(engine: Engine, state: SessionState) -> None:
    """Continue a session and its parents after a decision. A run that lacks code keeps waiting."""
    for each in [state, *(owner.state for owner in run_tree.owners(engine.cache, state))]:
        if engine.agenda.runs(each.id) or not (each.head and missing_code(engine, each, each.head)):
            engine.drive(each.id)


def cancel_run(
    engine: Engine, state: SessionState, run: Run, reason: str = "The run was cancelled."
) -> None:
    if not run.over:
        above = [owner.state for owner in run_tree.owners(engine.cache, state, run)]
        endings.cancel(engine, state, run, reason)
        if above:
            continue_session(engine, above[0])
