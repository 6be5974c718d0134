"""Signals that wait to be taken. A child workflow takes from its owners' too."""

import functools
from collections.abc import Iterator

from ..._core import events as e
from ..._core.data import Json, shorten
from ..._core.state import Run, SessionState, Step
from ..._runtime.jobs import Jobs
from ..._runtime.ledger import Ledger
from ..._tools.typed import Typed
from ..._tools.values import explain
from ..children import ownership


def _letters(
    ledger: Ledger, state: SessionState, run: Run, step: Step
) -> Iterator[tuple[SessionState, e.SignalSent, float]]:
    """One that came after the deadline is too late, even if no process was there to say so."""
    for home, holder in [
        (state, run),
        *(place[:2] for place in ownership.owners(ledger, state, run)),
    ]:
        for signal, at in holder.signals.values():
            if signal.name == step.name and (step.due is None or at <= step.due):
                yield home, signal, at


def signalled(ledger: Ledger, state: SessionState, run: Run, step: Step) -> float | None:
    return next((at for _, _, at in _letters(ledger, state, run, step)), None)


def deliver(
    ledger: Ledger, jobs: Jobs, state: SessionState, run: Run, step: Step, kind: Typed | None
) -> bool:
    """Returns False while the user's validators look at the signal."""
    # Two waits may have been promised the same signal, and the first has taken it.
    if (found := next(_letters(ledger, state, run, step), None)) is None:
        return True
    home, signal, _ = found
    check = functools.partial(misfit, step, kind, signal.value)
    if not (kind and kind.runs_code):
        problem = check()
    elif checked := jobs.outcome(state, run, f"signal/{step.id}", signal.id, check):
        problem = checked.result()
    else:
        return False
    refused = problem and f"An early signal {signal.name!r} was dropped: {problem}."
    ledger.write(home.id, e.SignalTaken(run=signal.run, id=signal.id, refused=refused))
    if not problem:
        ledger.write(state.id, e.StepEnded(step=step.number, status="done", output=signal.value))
    return True


def misfit(step: Step, kind: Typed | None, value: Json) -> str | None:
    """With no code at hand, the stored schema stands in for the type."""
    if kind is None:
        import jsonschema

        errors = jsonschema.Draft202012Validator(step.schema or {}).iter_errors(value)
        worst = jsonschema.exceptions.best_match(errors)
        where = "".join(f"{part}: " for part in worst.absolute_path) if worst else ""
        return shorten(where + worst.message, 300) if worst else None
    try:
        kind.check(value)
    except (Exception, SystemExit) as error:
        return shorten(explain(error), 300)
    return None
