"""Decides whether a tool call may start, or must wait for approval (guarantees 4, 7 and 11)."""

from dataclasses import replace

from . import events as e
from .actions import Action, CallCheck, Compare, Comparison, PlanInputs, Start, WakeAt
from .data import MASK, encode
from .freshness import changed_since_proposal
from .harness_steps import PROVIDER, owed_approval, preview_of
from .inputs import in_words
from .precedents import has_effect
from .repeats import last_tried
from .settings import AgentSpec, ToolSpec
from .state import SessionState, Step

MASKED = (
    f"Its arguments hold {MASK}, which the model was shown in place of a secret. "
    "The call would get the mask, and not the secret."
)


def gate(
    state: SessionState,
    step: Step,
    tool: ToolSpec,
    agent: AgentSpec,
    call_check: CallCheck,
    facts: PlanInputs,
) -> Action | None:
    """The next action for a call that has not started. None while it waits with no deadline."""
    is_new = step.gate is None
    compared = facts.inputs.comparison(step) if is_new and facts.inputs.precedents(step) else None
    earlier = compared.precedent.step if compared and compared.precedent else None
    warning = _redo_warning(compared) or _repeat_warning(state, step, tool, call_check, facts)
    warning = warning or _mask_warning(state, step, tool, call_check)
    is_harness_tool = agent.model.provider == PROVIDER and step.kind == "tool"
    is_harness_tool &= step.name not in agent.tools
    # An approval that was given without the warning does not cover the repeat.
    needs_warning = warning and not (step.gate and step.gate.warning)
    opens = needs_warning or (call_check.hold and is_new)
    if (opens or step.approved) and (compared := facts.inputs.comparison(step)) is None:
        return Compare(step)
    if opens and compared:
        default_reason = (
            "It may pass on a mask." if warning == MASKED else "It may repeat an effect."
        )
        keepable = compared.precedent if earlier and has_effect(earlier) else None
        return e.GateOpened(
            step=step.number,
            reason=call_check.hold or (step.gate.reason if step.gate else default_reason),
            warning=warning,
            broken=call_check.broken,
            deadline=agent.approval_timeout and facts.now + agent.approval_timeout,
            preview=preview_of(state, step) if is_harness_tool else call_check.preview,
            inputs=compared.hashes,
            earlier=keepable and (keepable.state.id, keepable.step.number),
        )
    if compared and step.approved and (reopened := changed_since_proposal(step, compared)):
        deadline = agent.approval_timeout and facts.now + agent.approval_timeout
        return replace(reopened, deadline=deadline)
    if step.gate is None or step.approved:
        return Start(step)
    if has_expired(step, facts.now):
        error = "Nobody approved it before its deadline."
        return e.StepEnded(step=step.number, status="denied", error=error, code="approval_expired")
    if is_harness_tool and (approval := owed_approval(state, state.runs[step.run or ""], step)):
        return approval
    if is_routine(step) and facts.is_allowed(step.name):
        return e.GateApproved(step=step.number, standing=True)
    return WakeAt(step.gate.deadline) if step.gate.deadline else None


def has_expired(step: Step, now: float) -> bool:
    return bool(step.gate and step.gate.deadline and step.gate.deadline <= now)


def is_routine(step: Step) -> bool:
    """Whether a bulk or standing approval may cover this call."""
    return step.gate is not None and not (step.gate.warning or step.gate.broken)


def _redo_warning(compared: Comparison | None) -> str | None:
    if not (compared and compared.precedent and has_effect(compared.precedent.step)):
        return None
    return (
        f"This call was made before, and {in_words(compared.changed)} changed since. "
        "Approving it repeats its effect."
    )


def _mask_warning(
    state: SessionState, step: Step, tool: ToolSpec, call_check: CallCheck
) -> str | None:
    """Warn if the arguments contain a mask, which the tool could write over the real secret."""
    if tool.replay == "safe" or step.kind != "tool" or MASK not in encode(step.offered):
        return None
    if call_check.preview and call_check.preview.get("restores_secrets"):
        return None
    read = (each.output for each in state.steps if each.kind != "model")
    return MASKED if any(MASK in encode(output) for output in read) else None


def _repeat_warning(
    state: SessionState, step: Step, tool: ToolSpec, call_check: CallCheck, facts: PlanInputs
) -> str | None:
    if tool.replay == "safe":
        # A redo is automatic and its calls have new idempotency keys, so even these get a warning.
        return _started_elsewhere(step, facts) if facts.inputs.is_redone() else None
    if step.again and (tried := last_tried(state, step)) and tried.status == "failed":
        return f"The same call failed at step {tried.number}, and may have done part of its work."
    interrupted = state.runs[step.run].interrupted if step.run else []
    for earlier in interrupted:
        if earlier.name == step.name and earlier.attempts[-1].intent.digest == call_check.digest:
            return f"The same call was interrupted at step {earlier.number}, and may have run."
    return _started_elsewhere(step, facts)


def _started_elsewhere(step: Step, facts: PlanInputs) -> str | None:
    if where := facts.started_elsewhere(step):
        return f"{step.name} has already been started in {where}, so this may repeat its effect."
    return None
