"""Looks up the children and the owners of runs, and adds up their usage and effects.

A child run is a run that a step has started. The step owns the child until the step ends.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..._core import events as e
from ..._core.repeats import effect_name
from ..._core.state import Run, SessionState, Step
from ..._core.usage import NOTHING, Usage
from ..._runtime.ledger import Ledger


class RunLocation(NamedTuple):
    state: SessionState
    run: Run
    step: Step
    """The owning step, whether `state` and `run` are those of the owner or of the child."""


def create_session(ledger: Ledger, session: str, owner: tuple[str, int], agent: str) -> None:
    base, names = f"{ledger.entry(owner[0]).name}/{owner[1]}-{agent}", ledger.catalog.names
    name = base if base not in names else f"{base}-{session[:6]}"
    ledger.write(
        session,
        e.SessionCreated(
            name=name, cause="child", family=session, owner=owner[0], owner_step=owner[1]
        ),
    )


def find(ledger: Ledger, session: str, run: str) -> tuple[SessionState, Run] | None:
    """Return the session's state and the run, or None if the run has been purged."""
    state = ledger.state_of(session) if session in ledger.catalog.sessions else None
    return (state, state.runs[run]) if state and run in state.runs else None


def children_of(ledger: Ledger, step: Step) -> list[RunLocation]:
    found = (find(ledger, *child) for child in dict.fromkeys(step.children))
    return [RunLocation(*child, step) for child in found if child]


def child_of(ledger: Ledger, step: Step) -> RunLocation | None:
    """Return the child run that does all of the step's work, if there is one."""
    return next(iter(children_of(ledger, step)), None) if step.child else None


def children(ledger: Ledger, run: Run) -> list[RunLocation]:
    """Return the child runs that the run is waiting for."""
    steps = (step for step in run.open.values() if step.attempts)
    return [child for step in steps if step.children for child in children_of(ledger, step)]


def descendants(ledger: Ledger, run: Run) -> Iterator[RunLocation]:
    """Yield the children that the run waits for, recursively, each child before its owner."""
    for child in children(ledger, run):
        yield from descendants(ledger, child.run)
        yield child


def owners(ledger: Ledger, state: SessionState, run: Run | None = None) -> Iterator[RunLocation]:
    """Yield the runs that are waiting for a run, nearest first.

    `run` defaults to the session's latest run.
    """
    run = run or state.latest
    while run and run.owner and run.owner[0] in ledger.catalog.sessions:
        state, number = ledger.state_of(run.owner[0]), run.owner[1]
        step = state.standing_in(number) if number <= len(state.steps) else None
        run = state.run_of(step) if step and step.outcome is None else None
        if step and run:
            yield RunLocation(state, run, step)


def belongs_to_another(ledger: Ledger, state: SessionState, run: Run) -> bool:
    """Whether the run is a child that only continues when its owner does.

    This includes a child that has failed, because its owner has already received the failure.
    """
    return bool(run.owner and (run.ended or any(owners(ledger, state, run))))


def pending(ledger: Ledger, state: SessionState, run: Run) -> list[tuple[SessionState, Step]]:
    """Return the steps that wait at a gate, in the run and in its descendants."""
    own = [(state, step) for step in run.pending]
    return own + [gate for c in children(ledger, run) for gate in pending(ledger, c.state, c.run)]


def asking(ledger: Ledger, state: SessionState, run: Run) -> list[tuple[SessionState, Step]]:
    """Return the steps that wait for outside input, in the run and in its descendants.

    These are steps at a gate, interrupted tasks that may have run, and waits for signals.
    """
    signals = [step for step in run.open.values() if step.kind == "signal"]
    own = [(state, step) for step in (*run.pending, *run.unresolved_tasks, *signals)]
    return own + [step for c in children(ledger, run) for step in asking(ledger, c.state, c.run)]


def spent_for(ledger: Ledger, state: SessionState, step: Step) -> Usage:
    """Return the usage of the step's children, minus what is counted for steps that it replaced."""
    if step.kind == "undo" and step.child:
        return NOTHING
    own = children_of(ledger, step)
    spent = sum((usage_of(ledger, child.state, child.run) for child in own), NOTHING)
    runs = {*step.children}
    while step.again and runs & {*state.step(step.again).children}:
        step = state.step(step.again)
        spent -= (step.outcome and step.outcome.delegated) or NOTHING
    return spent


def in_progress(ledger: Ledger, state: SessionState, run: Run | None) -> Usage:
    """Return what the children of the run's open steps have spent so far.

    That amount is added to the run's own usage when each step ends.
    """
    steps = (step for step in run.open.values() if step.children) if run else ()
    return sum((spent_for(ledger, state, s) for s in steps if children_of(ledger, s)), NOTHING)


def usage_of(ledger: Ledger, state: SessionState, run: Run) -> Usage:
    return run.usage + in_progress(ledger, state, run)


def started_elsewhere(ledger: Ledger, state: SessionState, run: Run, step: Step) -> str | None:
    """Say where a related branch has already started this step's effect, if one has.

    A child's effects also count for its owners, because a fork of an owner starts a new child.
    """
    places = [RunLocation(state, run, step), *owners(ledger, state, run)]
    name = effect_name(state, step)
    found = (ledger.started_elsewhere(place.state, place.run, name) for place in places)
    return next(filter(None, found), None)


def note_effect(ledger: Ledger, state: SessionState, run: Run, step: Step) -> None:
    """Record that the step's effect has begun, for its run and for each of the run's owners."""
    for place in [RunLocation(state, run, step), *owners(ledger, state, run)]:
        effect = e.EffectBegun(
            tool=effect_name(state, step),
            step=place.step.number,
            step_id=place.step.id,
            session=place.state.id,
            family=ledger.entry(place.state.id).created.family,
            run=place.run.id,
            request=place.run.request,
        )
        ledger.write(e.JOURNAL_STREAM, effect)
