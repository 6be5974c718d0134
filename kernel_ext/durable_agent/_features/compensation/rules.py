"""The driver for rollbacks: undoes a run's effects, latest first, and reports on each."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ..._core import events as e
from ..._core.actions import Position, Proposal
from ..._core.closing import close_step
from ..._core.data import Json, shorten
from ..._core.repeats import chain, last_tried
from ..._core.state import Run, SessionState, Step
from ..workflows.progress import Progress, Raised
from ..workflows.rules import StartWorkflow

UndoStatus = Literal["undone", "failed", "may_have_run", "no_inverse", "inherited", "pending"]

_WORDS: dict[UndoStatus, str] = {
    "undone": "Undone",
    "failed": "The undo failed",
    "may_have_run": "May have run",
    "no_inverse": "No inverse",
    "inherited": "Left to the session that made it",
    "pending": "Not undone yet",
}


class Entry(NamedTuple):
    fate: UndoStatus
    state: SessionState
    step: Step
    """The step that had the effect, or its undo step if the undo failed or may have run."""


class Undoing(NamedTuple):
    """What a rollback needs to know, apart from its own session's events."""

    inverses: Mapping[int, str]
    """By step, the name of the function that would undo it in the current code."""
    children: Mapping[tuple[str, str], tuple[SessionState, Run]]
    """The runs that the run has started, directly or indirectly, by session and run."""


def is_of_a_child(step: Step) -> bool:
    """Whether the step is an undo that rolls back a child run."""
    return step.kind == "undo" and "session" in step.proposed


def amend(here: Position, proposal: Proposal) -> Proposal:
    """If a workflow has raised and has effects to undo, roll it back instead of failing it."""
    state, run, _, facts = here
    progress, undoing = facts.get(Progress), facts.get(Undoing)
    if run.rollback or not (undoing and progress and isinstance(progress.end, Raised)):
        return proposal
    fails = any(isinstance(each, e.RunEnded) for each in proposal)
    if fails and has_effects(state, run, undoing, again=False):
        return [e.RollbackBegun(run=run.id, error=progress.end.error)]
    return proposal


def propose(here: Position) -> Proposal:
    """The rollback's next actions. Undos are made one at a time."""
    state, run, agent, facts = here
    assert run.rollback is not None
    first = next(iter(run.open.values()), None)
    if first and first.kind != "undo":
        # A running call is allowed to finish, so that its effect is known.
        return [
            close_step(step, "The run was rolled back.")
            for step in run.open.values()
            if step.kind != "undo"
            if step.kind == "model" or step.called or step.id not in facts.running
        ]
    if run.flow and run.flow.steps and facts.get(Progress) is None:
        return [StartWorkflow()]  # replaying the function finds the tasks and their undos
    if first:
        if first.parent and is_parents(state, state.step(first.parent)):
            return [close_step(first, "A fork never undoes its parent's effects.")]
        return [first]
    undoing = facts.get(Undoing)
    assert undoing is not None, "it is gathered for a rollback with no open step"
    if planned := plan_undos(state, run, undoing, run.rollback.again):
        return [*planned]

    error = run.rollback.error
    report = describe(state, run, undoing)
    if error is None:
        return [e.RunEnded(run=run.id, status="cancelled", reason=f"It was rolled back.\n{report}")]
    reason = f"The workflow raised {error}\nIt was rolled back.\n{report}"
    return [e.RunEnded(run=run.id, status="failed", reason=reason, fingerprint=agent.fingerprint)]


def is_parents(state: SessionState, step: Step) -> bool:
    """Whether the step's effect belongs to the session that this one was forked from.

    A result that a person gave for an interrupted call represents the effect of that call.
    """
    return step.borrowed or (not step.attempts and state.original(step).borrowed)


def _is_maker(state: SessionState, step: Step, child: Run) -> bool:
    return any(each.id == child.made_by for each in chain(state, step))


def calls_of(run: Run) -> list[Step]:
    """The run's calls, latest to end first. For a workflow, only since it last started afresh."""
    steps = run.flow.steps.values() if run.flow else (s for s in run.steps if s.kind == "tool")
    return sorted(steps, key=lambda step: -(step.ended_seq or 2**62 + step.number))


def _undos(run: Run) -> dict[str, Step]:
    return {step.key: step for step in run.steps if step.kind == "undo"}


def _intent(state: SessionState, step: Step) -> e.StepStarted | None:
    attempts = step.attempts or state.original(step).attempts
    return attempts[-1].intent if attempts else None


def _inverse(state: SessionState, step: Step, facts: Undoing | None) -> str | None:
    """The name of the step's undo function, if it has one.

    An undo that was declared but is not defined now still gets a name, so the rollback waits for
    it.
    """
    intent = _intent(state, step)
    if intent is None or step.child:
        return None
    return (facts and facts.inverses.get(step.number)) or (
        f"undo_{step.name}" if intent.undo else None
    )


def _to_undo(
    state: SessionState, run: Run, facts: Undoing, again: bool, *, own: bool
) -> Iterator[tuple[str, str, Step, dict[str, Json], Step | None]]:
    """For each undo to plan: its key, name, effect step, input, and earlier undo step, if any."""
    undos = _undos(run)

    def is_recent(undo: Step | None) -> bool:
        return bool(own and undo and undo.planned_seq > run.rollback_seq)

    for step in calls_of(run):
        if is_parents(state, step):
            continue
        name = _inverse(state, step, facts if own else None)
        if name and step.status in ("done", "running"):
            key = f"undo/{step.number}"
            tried = undos.get(key)
            unmade = ("cancelled", "failed", "denied") if again else ("cancelled",)
            if tried is None or (tried.status in unmade and not is_recent(tried)):
                result = step.raw.output if step.raw else step.stored_output  # before any hook
                made = last_tried(state, step) or step  # with the arguments that were approved
                given = {"undoes": made.call, "result": result, "arguments": made.input}
                yield key, name, step, given, tried
            continue
        for index, (session, child) in reversed([*enumerate(step.children)]):
            key, found = f"undo/{step.number}/{index}", facts.children.get((session, child))
            if found is None or not _is_maker(state, step, found[1]) or is_recent(undos.get(key)):
                continue
            if has_effects(*found, facts, again, False):
                target = {"undoes": step.call, "session": session, "run": child}
                yield key, f"undo_{found[1].agent}", step, target, None


def has_effects(
    state: SessionState, run: Run, facts: Undoing, again: bool, own: bool = True
) -> bool:
    """Whether a rollback would undo anything."""
    return any(_to_undo(state, run, facts, again, own=own))


def plan_undos(state: SessionState, run: Run, facts: Undoing, again: bool) -> list[e.StepPlanned]:
    found = enumerate(_to_undo(state, run, facts, again, own=True), len(state.steps) + 1)
    return [
        e.StepPlanned(
            step=number,
            key=key,
            kind="undo",
            name=name,
            input=target,
            run=run.id,
            parent=effect.number,
            again=tried.number if tried else None,
        )
        for number, (key, name, effect, target, tried) in found
    ]


def report(state: SessionState, run: Run, facts: Undoing) -> Iterator[Entry]:
    """What happened to each effect of the run and of its child runs."""
    undos = _undos(run)
    for step in calls_of(run):
        intent, undo = _intent(state, step), undos.get(f"undo/{step.number}")
        if intent is None:
            continue
        if undo and undo.outcome and not is_parents(state, step):
            if undo.status == "done":
                yield Entry("undone", state, step)
            elif undo.status == "interrupted":
                yield Entry("may_have_run", state, undo)
            else:
                yield Entry("failed", state, undo)
            continue
        is_effect = intent.replay != "safe" or intent.undo or undo is not None
        if is_parents(state, step):
            if is_effect or step.children:
                yield Entry("inherited", state, step)
            continue
        if is_effect and step.status in ("interrupted", "cancelled"):
            yield Entry("may_have_run", state, step)
        elif is_effect and step.status == "done":
            yield Entry("pending" if intent.undo or undo else "no_inverse", state, step)
        for found in filter(None, map(facts.children.get, reversed(step.children))):
            if _is_maker(state, step, found[1]):
                yield from report(*found, facts)
            else:
                yield Entry("inherited", state, step)


def describe(state: SessionState, run: Run, facts: Undoing, most: int = 10) -> str:
    calls: dict[UndoStatus, list[str]] = {fate: [] for fate in _WORDS}
    for fate, home, step in report(state, run, facts):
        what = f"{step.name}, for {step.proposed['undoes']}" if step.kind == "undo" else step.call
        why = f": {shorten(step.error or '', 200)}" if fate == "failed" else ""
        where = "" if home is state else " of a child"
        calls[fate].append(f"{what} (step {step.number}{where}{why})")
    lines = [
        f"{_WORDS[fate]}: {'; '.join(found[:most])}"
        + (f"; and {len(found) - most:,} more." if len(found) > most else ".")
        for fate, found in calls.items()
        if found
    ]
    return "\n".join(lines) or "It had no effects."
