"""Whether a tool call that has not started may start: guarantees 4 and 7."""

from . import events as e
from .actions import Action, Start, Verdict, WakeAt, World
from .harness_steps import PROVIDER, owed_approval, preview_of
from .repeats import last_tried
from .settings import AgentSpec, ToolSpec
from .state import EXPIRED, Line, Step


def gate(
    line: Line, step: Step, tool: ToolSpec, agent: AgentSpec, verdict: Verdict, world: World
) -> Action | None:
    """Let a call through, or hold it for a person."""
    warning = _repeat_warning(line, step, tool, verdict, world)
    is_its_own = agent.model.provider == PROVIDER and step.kind == "tool"
    is_its_own &= step.name not in agent.tools
    # An approval that was given without the warning does not cover the repeat.
    unwarned = warning and not (step.gate and step.gate.warning)
    if unwarned or (verdict.hold and step.gate is None):
        return e.GateOpened(
            step=step.number,
            reason=verdict.hold or (step.gate.reason if step.gate else "It may repeat an effect."),
            warning=warning,
            broken=verdict.broken,
            deadline=agent.approval_timeout and world.now + agent.approval_timeout,
            preview=preview_of(line, step) if is_its_own else verdict.preview,
        )
    if step.gate is None or step.approved:
        return Start(step)
    if has_expired(step, world.now):
        return e.StepEnded(step=step.number, status="denied", error=EXPIRED)
    if is_its_own and (approval := owed_approval(line, line.runs[step.run or ""], step)):
        return approval
    if is_routine(step) and world.is_allowed(step.name):
        return e.GateApproved(step=step.number, standing=True)
    return WakeAt(step.gate.deadline) if step.gate.deadline else None


def has_expired(step: Step, now: float) -> bool:
    return bool(step.gate and step.gate.deadline and step.gate.deadline <= now)


def is_routine(step: Step) -> bool:
    """Whether a decision about many calls at once may cover this one."""
    return step.gate is not None and not (step.gate.warning or step.gate.broken)


def _repeat_warning(
    line: Line, step: Step, tool: ToolSpec, verdict: Verdict, world: World
) -> str | None:
    if tool.replay == "safe":
        return None
    if step.again and (tried := last_tried(line, step)) and tried.status == "failed":
        return f"The same call failed at step {tried.number}, and may have done part of its work."
    for earlier in line.runs[step.run].interrupted if step.run else ():
        if earlier.name == step.name and earlier.attempts[-1].intent.digest == verdict.digest:
            return f"The same call was interrupted at step {earlier.number}, and may have run."
    if where := world.started_elsewhere(step):
        return f"{step.name} has already been started in {where}, so this may repeat its effect."
    return None
