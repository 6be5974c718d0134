"""Pauses runs and withdraws approvals in a journal that cannot be trusted.

That is a journal that has lost its latest events, or one that another user wrote to last.
"""

from dataclasses import replace

from .._core import events as e
from .._core.pauses import PauseCause
from .._core.state import Run
from . import identity
from .ledger import Ledger


def why_in_doubt(run: Run) -> str | None:
    """Explain a quarantine pause. The user did not ask for it, and would not know to resume."""
    if run.paused and run.paused.rule.is_quarantine:
        return f"The run is paused. {run.paused.reason} Journal().resume() goes on with all runs."
    return None


def pause_if_in_doubt(ledger: Ledger) -> None:
    if ledger.log.is_read_only:
        return
    last = ledger.catalog.processes.get(ledger.log.last_epoch)
    if ledger.log.accepted:
        ledger.write(e.JOURNAL_STREAM, e.JournalAccepted())
        _pause_all(
            ledger,
            "restored",
            "The journal lacks its end, so this run may have got further than it shows, and made "
            "its next calls already. Check, then resume it.",
            "The journal lacks its end, so this call may have been made already.",
        )
    elif last and last.started.user != identity.user_mark(ledger.log.journal_id):
        # Another user's runs and approvals must not act with this user's tools and keys.
        _pause_all(
            ledger,
            "foreign",
            "Another user last wrote to this journal. Look at the run, then resume it. If that was "
            "you, with another home folder as in a new container, set "
            f"{identity.KEY_VARIABLE} to the same long, private text everywhere.",
            "Another user had approved this call.",
        )


def _pause_all(ledger: Ledger, cause: PauseCause, for_runs: str, for_gates: str) -> None:
    for entry in ledger.catalog.sessions.values():
        if entry.archived or not entry.unfinished or entry.id in ledger.catalog.moves.gone:
            continue
        state = ledger.state_of(entry.id)
        for tool in list(state.allowed):
            ledger.write(state.id, e.ToolAllowed(tool=tool, allowed=False))
        for run in list(state.unfinished.values()):
            if not (run.paused and run.paused.cause == cause):
                ledger.write(state.id, e.RunPaused(run=run.id, cause=cause, reason=for_runs))
            for step in run.open.values():
                if step.gate and not step.attempts and (step.approved or cause == "restored"):
                    ledger.write(state.id, replace(step.gate, reason=for_gates, broken=True))
