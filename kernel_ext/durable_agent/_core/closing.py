"""Events that end or repeat a step or an attempt that did not finish normally."""

from . import events as e
from .state import Run, Step
from .step_kinds import WAIT_KINDS


def may_have_run(step: Step, what: str) -> e.StepEnded:
    error = f"{what} It may have run, in whole or in part."
    return e.StepEnded(step=step.number, status="interrupted", error=error)


def cut_off(step: Step, what: str, now: float) -> e.AttemptFailed:
    return e.AttemptFailed(step=step.number, error=what, cut_off=True, retry_at=now)


def close_step(step: Step, what: str) -> e.StepEnded:
    if step.status == "running" and step.attempts[-1].intent.replay != "safe":
        return may_have_run(step, what)
    if step.status == "failed":
        return e.StepEnded(step=step.number, status="failed", error=step.error)
    error = what if step.attempts or step.kind in WAIT_KINDS else f"{what} This call never started."
    return e.StepEnded(step=step.number, status="cancelled", error=error)


def close_steps(run: Run, what: str) -> list[e.Event]:
    """Give every open step an outcome, because its run will not continue."""
    return [close_step(step, what) for step in run.open.values()]


def once_more(step: Step, number: int, now: float = 0) -> e.StepPlanned:
    """Plan a new step that repeats a finished one. A wait gets its full duration again."""
    return e.StepPlanned(
        step=number,
        key=step.key,
        kind=step.kind,
        name=step.name,
        input=step.proposed,
        run=step.run,
        parent=step.parent,
        due=None if step.due is None else now + max(step.due - step.planned_at, 0),
        schema=step.schema,
        again=step.number,
    )
