"""Decides what a running step does while it has child runs.

If one child does all the work (`step.child`), the step holds no thread and ends with that child.
If a tool's own code started the children, the step ends when the tool's call does.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..._core import events as e
from ..._core.actions import Action, Position, RuntimeAction
from ..._core.closing import may_have_run
from ..._core.state import Run, Step
from ..._core.step_kinds import CHILD_KINDS
from ..._core.usage import NOTHING, Usage
from ..budgets.rules import pause_if_spent


class Child(NamedTuple):
    """The child run that does all of a step's work."""

    run: Run
    spent: Usage = NOTHING
    """The child's usage, once it has ended."""


@dataclass(frozen=True, slots=True)
class Follow(RuntimeAction):
    """Keep the step's child runs running."""

    step: Step


def _end_with_child(here: Position, step: Step) -> Action | None:
    """End a step when the child run that does its work has ended."""
    if not step.child:
        return None
    if (found := here.facts.get(Child, step)) is None:
        return may_have_run(step, "The session that worked for it has been erased.")
    child, spent = found
    if step.kind == "undo":
        return e.StepEnded(step=step.number, status="done") if child.over else Follow(step)
    if child.ended is None:
        return None
    status, reason = child.ended.status, child.ended.reason
    if step.kind in CHILD_KINDS and status != "done":
        error = f"The {child.kind} {child.agent!r} did not finish. {reason}"
        return e.StepEnded(step=step.number, status=status, error=error, delegated=spent)
    if child.ended.resumable:
        reason = f"The subagent {child.agent!r} failed: {reason}"
        return e.RunEnded(run=here.run.id, status="failed", reason=reason, resumable=True)
    if status == "done":
        output = child.ended.output
        return e.StepEnded(step=step.number, status="done", output=output, delegated=spent)
    error = f"The subagent did not finish, and what it had done stays done. {reason}"
    return e.StepEnded(step=step.number, status=status, error=error, delegated=spent)


def while_running(here: Position, step: Step) -> Action | None:
    if not step.children:
        return None
    return _end_with_child(here, step) or pause_if_spent(here) or Follow(step)
