"""Decides whether a call of the user's code is ready for its gate."""

from dataclasses import dataclass

from ..._core import events as e
from ..._core.actions import Action, MissingCode, Position, RuntimeAction
from ..._core.gates import CallCheck
from ..._core.plan import after_failed_attempt
from ..._core.settings import ToolSpec
from ..._core.state import Step


@dataclass(frozen=True, slots=True)
class CheckCall(RuntimeAction):
    """Compute the step's `CallCheck`. This is an action because it runs the user's code."""

    step: Step


def before_call(here: Position, step: Step) -> Action | None:
    tool, call_check = here.facts.get(ToolSpec, step), here.facts.get(CallCheck, step)
    if tool is None:
        owner = f"The {here.run.kind} {here.agent.name!r}"
        return MissingCode(f"{owner} has no {step.kind} {step.name!r} yet.")
    if call_check is None:
        return CheckCall(step)
    if step.failure:
        return after_failed_attempt(step, step.failure, tool)
    if call_check.invalid:
        return e.StepEnded(step=step.number, status="failed", error=call_check.invalid)
    return None
