"""Runs that steps have started. Each is owned by its step, for as long as that is open."""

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
    """The owning step, whether this is the owner's place or the child's."""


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
    """None if it has been purged."""
    state = ledger.state_of(session) if session in ledger.catalog.sessions else None
    return (state, state.runs[run]) if state and run in state.runs else None


def children_of(ledger: Ledger, step: Step) -> list[RunLocation]:
    found = (find(ledger, *child) for child in dict.fromkeys(step.children))
    return [RunLocation(*child, step) for child in found if child]


def child_of(ledger: Ledger, step: Step) -> RunLocation | None:
    """The run that does the whole of the step's work."""
    return next(iter(children_of(ledger, step)), None) if step.child else None


def children(ledger: Ledger, run: Run) -> list[RunLocation]:
    """Those that the run is waiting for."""
    steps = (step for step in run.open.values() if step.attempts)
    return [child for step in steps if step.children for child in children_of(ledger, step)]


def descendants(ledger: Ledger, run: Run) -> Iterator[RunLocation]:
    """The leaves first."""
    for child in children(ledger, run):
        yield from descendants(ledger, child.run)
        yield child


def owners(ledger: Ledger, state: SessionState, run: Run | None = None) -> Iterator[RunLocation]:
    """Those that are waiting for a run, by default the session's latest, the nearest first."""
    run = run or state.latest
    while run and run.owner and run.owner[0] in ledger.catalog.sessions:
        state, number = ledger.state_of(run.owner[0]), run.owner[1]
        step = state.standing_in(number) if number <= len(state.steps) else None
        run = state.run_of(step) if step and step.outcome is None else None
        if step and run:
            yield RunLocation(state, run, step)


def belongs_to_another(ledger: Ledger, state: SessionState, run: Run) -> bool:
    """Such a run goes on when its owner does. If it has failed, its owner has heard so."""
    return bool(run.owner and (run.ended or any(owners(ledger, state, run))))


def pending(ledger: Ledger, state: SessionState, run: Run) -> list[tuple[SessionState, Step]]:
    """The run's gates, and its children's."""
    own = [(state, step) for step in run.pending]
    return own + [gate for c in children(ledger, run) for gate in pending(ledger, c.state, c.run)]


def asking(ledger: Ledger, state: SessionState, run: Run) -> list[tuple[SessionState, Step]]:
    """Those, the tasks that may have run, and the waits for signals."""
    signals = [step for step in run.open.values() if step.kind == "signal"]
    own = [(state, step) for step in (*run.pending, *run.unresolved_tasks, *signals)]
    return own + [step for c in children(ledger, run) for step in asking(ledger, c.state, c.run)]


def spent_for(ledger: Ledger, state: SessionState, step: Step) -> Usage:
    """By the step's children, less what is counted with a step whose place it took."""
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
    """What its children have spent so far. That joins its own usage as their steps end."""
    steps = (step for step in run.open.values() if step.children) if run else ()
    return sum((spent_for(ledger, state, s) for s in steps if children_of(ledger, s)), NOTHING)


def usage_of(ledger: Ledger, state: SessionState, run: Run) -> Usage:
    return run.usage + in_progress(ledger, state, run)


def started_elsewhere(ledger: Ledger, state: SessionState, run: Run, step: Step) -> str | None:
    """A child's effects are its owners' too, since a fork of theirs starts a new child."""
    places, name = (
        [RunLocation(state, run, step), *owners(ledger, state, run)],
        effect_name(state, step),
    )
    found = (ledger.started_elsewhere(place.state, place.run, name) for place in places)
    return next(filter(None, found), None)


def note_effect(ledger: Ledger, state: SessionState, run: Run, step: Step) -> None:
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
