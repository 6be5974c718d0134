"""Looks up the children and the owners of runs, and adds up their usage.

A child run is a run that a step has started. The step owns the child until the step ends.
"""

from collections.abc import Iterator
from typing import NamedTuple

from .._core.state import Run, SessionState, Step
from .._core.usage import NOTHING, Usage
from .event_cache import EventCache

Place = tuple[str, str]
"""A session id and a run id."""

MAX_DEPTH = 16
"""The deepest allowed nesting of child runs."""


class RunLocation(NamedTuple):
    state: SessionState
    run: Run
    step: Step
    """The owning step, whether `state` and `run` are those of the owner or of the child."""


def find(cache: EventCache, session: str, run: str) -> tuple[SessionState, Run] | None:
    """Return the session's state and the run, or None if the run has been purged."""
    state = cache.state_of(session) if session in cache.catalog.sessions else None
    return (state, state.runs[run]) if state and run in state.runs else None


def children_of(cache: EventCache, step: Step) -> list[RunLocation]:
    found = (find(cache, *child) for child in dict.fromkeys(step.children))
    return [RunLocation(*child, step) for child in found if child]


def child_of(cache: EventCache, step: Step) -> RunLocation | None:
    """Return the child run that does all of the step's work, if there is one."""
    return next(iter(children_of(cache, step)), None) if step.child else None


def children(cache: EventCache, run: Run) -> list[RunLocation]:
    """Return the child runs that the run is waiting for."""
    steps = (step for step in run.open.values() if step.attempts)
    return [child for step in steps if step.children for child in children_of(cache, step)]


def descendants(cache: EventCache, run: Run) -> Iterator[RunLocation]:
    """Yield the children that the run waits for, recursively, each child before its owner."""
    for child in children(cache, run):
        yield from descendants(cache, child.run)
        yield child


def owners(cache: EventCache, state: SessionState, run: Run | None = None) -> Iterator[RunLocation]:
    """Yield the runs that are waiting for a run, nearest first.

    `run` defaults to the session's latest run.
    """
    run = run or state.latest
    while run and run.owner and run.owner[0] in cache.catalog.sessions:
        state, number = cache.state_of(run.owner[0]), run.owner[1]
        step = state.standing_in(number) if number <= len(state.steps) else None
        run = state.run_of(step) if step and step.outcome is None else None
        if step and run:
            yield RunLocation(state, run, step)


def belongs_to_another(cache: EventCache, state: SessionState, run: Run) -> bool:
    """Whether the run is a child that only continues when its owner does.

    This includes a child that has failed, because its owner has already received the failure.
    """
    return bool(run.owner and (run.ended or any(owners(cache, state, run))))


def pending(cache: EventCache, state: SessionState, run: Run) -> list[tuple[SessionState, Step]]:
    """Return the steps that wait at a gate, in the run and in its descendants."""
    own = [(state, step) for step in run.pending]
    return own + [gate for c in children(cache, run) for gate in pending(cache, c.state, c.run)]


def asking(cache: EventCache, state: SessionState, run: Run) -> list[tuple[SessionState, Step]]:
    """Return the steps that wait for outside input, in the run and in its descendants.

    These are steps at a gate, interrupted tasks that may have run, and waits for signals.
    """
    signals = [step for step in run.open.values() if step.kind == "signal"]
    own = [(state, step) for step in (*run.pending, *run.unresolved_tasks, *signals)]
    return own + [step for c in children(cache, run) for step in asking(cache, c.state, c.run)]


def spent_for(cache: EventCache, state: SessionState, step: Step) -> Usage:
    """Return the usage of the step's children, minus what is counted for steps that it replaced."""
    if step.kind == "undo" and step.child:
        return NOTHING
    own = children_of(cache, step)
    spent = sum((usage_of(cache, child.state, child.run) for child in own), NOTHING)
    runs = {*step.children}
    while step.again and runs & {*state.step(step.again).children}:
        step = state.step(step.again)
        spent -= (step.outcome and step.outcome.delegated) or NOTHING
    return spent


def in_progress(cache: EventCache, state: SessionState, run: Run | None) -> Usage:
    """Return what the children of the run's open steps have spent so far.

    That amount is added to the run's own usage when each step ends.
    """
    steps = (step for step in run.open.values() if step.children) if run else ()
    return sum((spent_for(cache, state, s) for s in steps if children_of(cache, s)), NOTHING)


def usage_of(cache: EventCache, state: SessionState, run: Run) -> Usage:
    return run.usage + in_progress(cache, state, run)


def root_of(cache: EventCache, state: SessionState, run: Run) -> tuple[SessionState, Run]:
    """The topmost parent of a run, or the run itself. A child runs in the same process as it."""
    above = [*owners(cache, state, run)] if run.owner else []
    return above[-1][:2] if above else (state, run)


def is_handed(cache: EventCache, state: SessionState, run: Run) -> bool:
    """Whether the run, or its topmost parent, has been handed over to the workers."""
    top, root = root_of(cache, state, run)
    return (top.id, root.id) in cache.catalog.leases.handed
