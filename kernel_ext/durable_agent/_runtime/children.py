"""Subagents' sessions: each is owned by the step that called it, for as long as that is open."""

from collections.abc import Iterator
from typing import NamedTuple

from .._core import events as e
from .._core.data import as_text, digest
from .._core.state import Line, Run, Step
from .._core.usage import NOTHING, Usage
from .ledger import Ledger


class Place(NamedTuple):
    line: Line
    run: Run
    step: Step
    """The owning step, whether this is the owner's place or the child's."""


def create(ledger: Ledger, session: str, run: str, line: Line, step: Step, agent: str) -> None:
    base, names = f"{ledger.entry(line.id).name}/{step.number}-{agent}", ledger.catalog.names
    name = base if base not in names else f"{base}-{session[:6]}"
    ledger.write(
        session,
        e.SessionCreated(
            name=name, cause="child", family=session, owner=line.id, owner_step=step.number
        ),
    )
    prompt, origin = as_text(step.input["prompt"]), e.Origin(outside=True)
    ledger.write(
        session,
        e.RunRequested(
            run=run, request=run, agent=agent, prompt=prompt, digest=digest(prompt), origin=origin
        ),
    )


def child_of(ledger: Ledger, step: Step) -> Place | None:
    """None if the step called no subagent, or if that session has been purged."""
    if step.child is None or step.child not in ledger.catalog.sessions:
        return None
    line = ledger.line(step.child)
    run = next(iter(line.runs.values()), None)
    return Place(line, run, step) if run else None


def children(ledger: Ledger, run: Run) -> list[Place]:
    """Those that the run is waiting for."""
    return [child for step in run.open.values() if (child := child_of(ledger, step))]


def descendants(ledger: Ledger, run: Run) -> Iterator[Place]:
    """The leaves first."""
    for child in children(ledger, run):
        yield from descendants(ledger, child.run)
        yield child


def owners(ledger: Ledger, line: Line) -> Iterator[Place]:
    """Those that are waiting for this session, the nearest first."""
    while (created := ledger.entry(line.id).created).owner in ledger.catalog.sessions:
        owner, number = ledger.line(created.owner or ""), created.owner_step or 0
        step = owner.step(number) if number <= len(owner.steps) else None
        run = owner.run_of(step) if step and step.outcome is None else None
        if step is None or run is None:
            return
        yield Place(owner, run, step)
        line = owner


def pending(ledger: Ledger, line: Line, run: Run) -> list[tuple[Line, Step]]:
    """The run's gates, and its subagents'."""
    own = [(line, step) for step in run.pending]
    return own + [gate for c in children(ledger, run) for gate in pending(ledger, c.line, c.run)]


def in_progress(ledger: Ledger, run: Run | None) -> Usage:
    """What its subagents have spent so far. That joins its own usage as their steps end."""
    return (
        sum((usage_of(ledger, c.run) for c in children(ledger, run)), NOTHING) if run else NOTHING
    )


def usage_of(ledger: Ledger, run: Run) -> Usage:
    return run.usage + in_progress(ledger, run)


def started_elsewhere(ledger: Ledger, line: Line, run: Run, step: Step) -> str | None:
    """A subagent's effects are its owners' too, since a fork of theirs starts a new subagent."""
    places = [Place(line, run, step), *owners(ledger, line)]
    found = (ledger.started_elsewhere(place.line, place.run, step.name) for place in places)
    return next(filter(None, found), None)


def note_effect(ledger: Ledger, line: Line, run: Run, step: Step) -> None:
    for place in [Place(line, run, step), *owners(ledger, line)]:
        effect = e.EffectBegun(
            tool=step.name,
            step=place.step.number,
            step_id=place.step.id,
            session=place.line.id,
            family=ledger.entry(place.line.id).created.family,
            run=place.run.id,
            request=place.run.request,
        )
        ledger.write(e.JOURNAL_STREAM, effect)
