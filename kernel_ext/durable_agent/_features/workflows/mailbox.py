"""Delivers stored signals to the steps that wait for them.

A child workflow also receives the signals that were sent to its owners.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..._core import events as e
from ..._core.data import Json, shorten
from ..._core.fold import Projection
from ..._core.state import Run, SessionState, Step
from ..._runtime import run_tree
from ..._runtime.engine import Engine
from ..._runtime.event_cache import EventCache
from ..._tools.typed import Typed
from ..._tools.values import explain


@dataclass
class Mailbox(Projection):
    """The signals that a session's runs have not taken yet. A fork inherits none."""

    events = (e.SignalSent,)
    signals: dict[str, dict[str, tuple[e.SignalSent, float]]] = field(default_factory=dict)
    """By run and by id, each signal with the time that it was sent."""
    refused: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By run, why the latest early signals were dropped."""

    def apply(self, state: SessionState, record: e.Record) -> None:
        match event := record.event:
            case e.SignalSent():
                self.signals.setdefault(state.runs[event.run].id, {})[event.id] = event, record.at
            case e.SignalTaken():
                self.signals.get(event.run, {}).pop(event.id, None)
                earlier = self.refused.get(event.run, ())[-2:]
                self.refused[event.run] = (*earlier, event.refused) if event.refused else ()
            case e.RunEnded(resumable=False):
                self.signals.pop(event.run, None)

    def branch(self) -> None:
        self.signals = {}


def _matching_signals(
    cache: EventCache, state: SessionState, run: Run, step: Step
) -> Iterator[tuple[SessionState, e.SignalSent, float]]:
    """Yield the signals that the step can take, each with its session and its arrival time.

    A signal that arrived after the deadline is too late, even if no process was running then.
    """
    owners = (owner[:2] for owner in run_tree.owners(cache, state, run))
    for home, holder in [(state, run), *owners]:
        for signal, at in Mailbox.of(home).signals.get(holder.id, {}).values():
            if signal.name == step.name and (step.due is None or at <= step.due):
                yield home, signal, at


def signalled(cache: EventCache, state: SessionState, run: Run, step: Step) -> float | None:
    """Return the arrival time of the first signal that the step can take, if there is one."""
    return next((at for _, _, at in _matching_signals(cache, state, run, step)), None)


def deliver(engine: Engine, state: SessionState, run: Run, step: Step, kind: Typed | None) -> bool:
    """Give the step its signal. Returns False while the user's validators check the signal."""
    # Two waits may have been planned to take the same signal, and the first has already taken it.
    if (found := next(_matching_signals(engine.cache, state, run, step), None)) is None:
        return True
    home, signal, _ = found
    check = functools.partial(misfit, step, kind, signal.value)
    if not (kind and kind.runs_code):
        problem = check()
    elif checked := engine.jobs.outcome(state, run, ("signal", step.number), signal.id, check):
        problem = checked.result()
    else:
        return False
    refused = problem and f"An early signal {signal.name!r} was dropped: {problem}."
    engine.write(home.id, e.SignalTaken(run=signal.run, id=signal.id, refused=refused))
    if not problem:
        engine.write(state.id, e.StepEnded(step=step.number, status="done", output=signal.value))
    return True


def misfit(step: Step, kind: Typed | None, value: Json) -> str | None:
    """Say why a value does not fit the signal's type, or return None if it fits.

    If the type is not defined in this process, the stored schema is used.
    """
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
