"""Runs that steps have started. Each is owned by its step, for as long as that is open."""

from collections.abc import Iterator
from typing import NamedTuple

from ..._core import events as e
from ..._core.repeats import effect_name
from ..._core.state import Line, Run, Step
from ..._core.usage import NOTHING, Usage
from ..._runtime.ledger import Ledger


class Place(NamedTuple):
    line: Line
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


def find(ledger: Ledger, session: str, run: str) -> tuple[Line, Run] | None:
    """None if it has been purged."""
    line = ledger.line(session) if session in ledger.catalog.sessions else None
    return (line, line.runs[run]) if line and run in line.runs else None


def children_of(ledger: Ledger, step: Step) -> list[Place]:
    found = (find(ledger, *child) for child in dict.fromkeys(step.children))
    return [Place(*child, step) for child in found if child]


def child_of(ledger: Ledger, step: Step) -> Place | None:
    """The run that does the whole of the step's work."""
    return next(iter(children_of(ledger, step)), None) if step.child else None


def children(ledger: Ledger, run: Run) -> list[Place]:
    """Those that the run is waiting for."""
    steps = (step for step in run.open.values() if step.attempts)
    return [child for step in steps if step.children for child in children_of(ledger, step)]


def descendants(ledger: Ledger, run: Run) -> Iterator[Place]:
    """The leaves first."""
    for child in children(ledger, run):
        yield from descendants(ledger, child.run)
        yield child


def owners(ledger: Ledger, line: Line, run: Run | None = None) -> Iterator[Place]:
    """Those that are waiting for a run, by default the session's latest, the nearest first."""
    run = run or line.latest
    while run and run.owner and run.owner[0] in ledger.catalog.sessions:
        line, number = ledger.line(run.owner[0]), run.owner[1]
        step = line.standing_in(number) if number <= len(line.steps) else None
        run = line.run_of(step) if step and step.outcome is None else None
        if step and run:
            yield Place(line, run, step)


def belongs_to_another(ledger: Ledger, line: Line, run: Run) -> bool:
    """Such a run goes on when its owner does. If it has failed, its owner has heard so."""
    return bool(run.owner and (run.ended or any(owners(ledger, line, run))))


def pending(ledger: Ledger, line: Line, run: Run) -> list[tuple[Line, Step]]:
    """The run's gates, and its children's."""
    own = [(line, step) for step in run.pending]
    return own + [gate for c in children(ledger, run) for gate in pending(ledger, c.line, c.run)]


def asking(ledger: Ledger, line: Line, run: Run) -> list[tuple[Line, Step]]:
    """Those, the tasks that may have run, and the waits for signals."""
    signals = [step for step in run.open.values() if step.kind == "signal"]
    own = [(line, step) for step in (*run.pending, *run.doubts, *signals)]
    return own + [step for c in children(ledger, run) for step in asking(ledger, c.line, c.run)]


def spent_for(ledger: Ledger, line: Line, step: Step) -> Usage:
    """By the step's children, less what is counted with a step whose place it took."""
    if step.kind == "undo" and step.child:
        return NOTHING
    own = children_of(ledger, step)
    spent = sum((usage_of(ledger, child.line, child.run) for child in own), NOTHING)
    runs = {*step.children}
    while step.again and runs & {*line.step(step.again).children}:
        step = line.step(step.again)
        spent -= (step.outcome and step.outcome.delegated) or NOTHING
    return spent


def in_progress(ledger: Ledger, line: Line, run: Run | None) -> Usage:
    """What its children have spent so far. That joins its own usage as their steps end."""
    steps = (step for step in run.open.values() if step.children) if run else ()
    return sum((spent_for(ledger, line, s) for s in steps if children_of(ledger, s)), NOTHING)


def usage_of(ledger: Ledger, line: Line, run: Run) -> Usage:
    return run.usage + in_progress(ledger, line, run)


def started_elsewhere(ledger: Ledger, line: Line, run: Run, step: Step) -> str | None:
    """A child's effects are its owners' too, since a fork of theirs starts a new child."""
    places, name = [Place(line, run, step), *owners(ledger, line, run)], effect_name(line, step)
    found = (ledger.started_elsewhere(place.line, place.run, name) for place in places)
    return next(filter(None, found), None)


def note_effect(ledger: Ledger, line: Line, run: Run, step: Step) -> None:
    for place in [Place(line, run, step), *owners(ledger, line, run)]:
        effect = e.EffectBegun(
            tool=effect_name(line, step),
            step=place.step.number,
            step_id=place.step.id,
            session=place.line.id,
            family=ledger.entry(place.line.id).created.family,
            run=place.run.id,
            request=place.run.request,
        )
        ledger.write(e.JOURNAL_STREAM, effect)
