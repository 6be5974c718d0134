"""Keeps stale results out of an unfinished run (guarantee 11).

It decides which earlier results can be reused, and when a run or a call must wait because its
inputs have changed.
"""

from dataclasses import replace

from . import events as e
from . import hooks
from .actions import Action, Compare, Comparison, MissingCode, PlanInputs, Reuse, Verify
from .data import digest
from .inputs import in_words
from .settings import AgentSpec
from .state import Run, SessionState, Step


def after_restart(run: Run, facts: PlanInputs) -> list[Action] | None:
    """The actions that check a run's values after a restart, or None if no check is needed.

    A run that paused because its values changed resumes by itself when they are restored.
    """
    if run.paused and not run.paused.changed:
        return None
    if not (run.paused or facts.inputs.is_unverified()):
        return None
    found = facts.inputs.verification()
    if found is None:
        return [Verify()]
    if run.paused:
        return [] if found.missing or found.changed else [e.RunResumed(run=run.id)]
    if found.missing:
        return [
            MissingCode(
                f"It waits for {in_words(found.missing)}, which it had before the restart. "
                "Run the cells that make what is missing, or resume it to continue without."
            )
        ]
    if found.changed:
        reason = (
            f"Since it last ran, {in_words(found.changed)} changed. Resume it to continue with "
            "the new values, or run its cell again to redo the steps that read them."
        )
        return [e.RunPaused(run=run.id, cause="changed", reason=reason, changed=found.changed)]
    return [e.RunInputsRead(run=run.id, hashes=found.hashes)]


def reuse_reply(
    state: SessionState, step: Step, agent: AgentSpec, facts: PlanInputs
) -> Action | None:
    """Reuse the reply that an earlier branch got for the same model request, if there is one."""
    if step.attempts:
        return None
    for precedent in facts.inputs.precedents(step):
        attempt = precedent.step.attempts[-1]
        transcript = facts.transcript()
        asked = attempt.configured and attempt.configured.agent
        if not asked or agent.changes_since(asked, is_whole=precedent.run.values is not None):
            continue
        fingerprints = asked.served_by(attempt.intent.fallback).stored_fingerprints
        if attempt.intent.digest not in {
            digest([each, transcript.digest]) for each in fingerprints
        }:
            continue
        if run_hooks := hooks.before_model(state, step, agent, facts):
            return run_hooks
        if _rewriting(step.decided("before_model")) == _rewriting(attempt.decision):
            return Reuse(step, precedent)
    return None


def _rewriting(decision: e.HookDecided | None) -> str | None:
    return digest([decision.about, decision.value]) if decision and decision.rewritten else None


def reuse_result(step: Step, facts: PlanInputs) -> Action | None:
    """Reuse an earlier result if its inputs are unchanged. None if the call must be made."""
    if step.attempts or step.gate or not facts.inputs.precedents(step):
        return None
    found = facts.inputs.comparison(step)
    if found is None:
        return Compare(step)
    return Reuse(step, found.precedent) if found.precedent and not found.changed else None


def changed_since_proposal(step: Step, found: Comparison) -> e.GateOpened | None:
    """Reopen the gate if the call's inputs have changed, since approval covers only old inputs."""
    if not (step.gate and found.changed):
        return None
    reason = (
        f"{in_words(found.changed)} changed after this call was proposed, so the approval did "
        "not count. Approve it again to run it with the new values."
    )
    inputs = step.gate.inputs | found.hashes
    return replace(step.gate, reason=reason[0].upper() + reason[1:], broken=True, inputs=inputs)
