"""`actions = plan(state)`: decides what a session does next.

The guarantees about recovery are decided here, and those about approval in `gates`. There is no
separate code for resuming: after a crash, the same rules are applied to different inputs.
"""

import itertools
from collections.abc import Iterable

from . import (
    agent_loop,
    budgets,
    compaction,
    failover,
    freshness,
    hooks,
    precedents,
    rollback,
    workflow_driver,
)
from . import events as e
from .actions import (
    Action,
    CheckCall,
    Follow,
    MissingCode,
    PlanInputs,
    Start,
    StartWorkflow,
    WakeAt,
)
from .closing import cut_off, may_have_run
from .gates import gate
from .settings import AgentSpec, ToolSpec
from .state import Run, SessionState, Step
from .step_kinds import CHILD_KINDS, WAIT_KINDS

MAX_DEATHS = 3
"""The number of crashes without progress after which a run pauses (guarantee 9)."""
MAX_DEPTH = 16
"""The deepest allowed nesting of child runs."""

_DIED = "The process ended during this call."


def plan(state: SessionState, facts: PlanInputs, *, only_summary: bool = False) -> list[Action]:
    """The next actions for a session. The runtime carries them out, and then calls this again."""
    actions: list[Action] = []
    if state.head and not only_summary:
        actions = _for_run(state, state.head, facts)
    # An event may pause the run, so the summary is planned only after events have been applied.
    if state.summary and not any(isinstance(action, e.Event) for action in actions):
        for_summary = _for_summary(state, state.summary, facts)
        if for_summary:
            actions.append(for_summary)
    return actions


def _for_run(state: SessionState, run: Run, facts: PlanInputs) -> list[Action]:
    """The next actions for one run. The checks are in order of priority."""
    if run.ended:
        return []
    if run.steps and (events := _take_over(run, facts)):
        return [*events]
    if facts.agent and (waits := freshness.after_restart(run, facts)) is not None:
        return waits
    if not run.steps and not run.rollback:
        if run.paused:
            return []
        if facts.agent is None:
            return [_undefined(run)]
        return hooks.before_run(state, run, facts.agent) or [*agent_loop.begin(state, run)]

    agent = facts.agent
    if run.paused:
        at_limit = run.paused.cause == "limit"
        if at_limit and agent and not budgets.limit_reached(run, agent, facts.spent):
            return [e.RunResumed(run=run.id)]  # the limit has been raised
        return []
    if reason := _crash_loop(run):
        return [e.RunPaused(run=run.id, cause="crashes", reason=reason)]
    if agent is None:
        return [_undefined(run)]
    if run.blocked and not run.rollback:
        return hooks.if_blocked(run)
    reviews = hooks.reviews(run) if run.unreviewed and not run.rollback else []
    if state.only and not run.rollback:
        return reviews or _for_single_call(state, run, state.step(state.only), agent, facts)

    # Ask the run's driver what comes next. None means: continue the open steps.
    steps: Iterable[Step] = run.open.values()
    if run.rollback:
        proposed = rollback.propose(state, run, agent, facts)
        steps = itertools.islice(steps, 1)  # one undo at a time
    elif run.flow:
        proposed = workflow_driver.propose(state, run, run.flow, agent, facts)
        steps = workflow_driver.in_turn(run, facts) if proposed is None else ()
    elif run.open or reviews:
        proposed = None
    else:
        proposed = [*agent_loop.propose(state, run, agent, facts)]
    if proposed is None:
        if facts.inputs.history and not run.rollback:
            steps = precedents.in_turn(steps, facts.inputs.history)
        proposed = [
            action for step in steps if (action := _for_step(state, run, step, agent, facts))
        ]
    elif agent.hooks or run.decisions:
        proposed = hooks.before_answer(run, agent, proposed)
    return reviews + proposed if reviews else proposed


def _undefined(run: Run) -> MissingCode:
    return MissingCode(f"The {run.kind} {run.agent!r} is not defined here yet.")


def _for_single_call(
    state: SessionState, run: Run, step: Step, agent: AgentSpec, facts: PlanInputs
) -> list[Action]:
    """Plan a fork that exists only to repeat one call: make the call, and then pause."""
    if step.outcome:
        reason = f"Step {step.number} has been made again. resume() goes on from here."
        return [e.RunPaused(run=run.id, cause="fork", reason=reason)]
    if run.flow and facts.progress() is None:
        return [StartWorkflow()]  # replaying the function finds the task's code
    action = _for_step(state, run, step, agent, facts)
    return [action] if action else []


def _take_over(run: Run, facts: PlanInputs) -> list[e.Event]:
    """Record that this process continues another's run, and close the attempts left open.

    A call that is safe to repeat gets another attempt. Any other call ends as interrupted, because
    it may have run (guarantee 3).
    """
    orphans = [step for step in run.open.values() if _is_orphan(step, facts)]
    fate = facts.fate(run.epoch)
    if not orphans and (fate == "alive" or run.paused or facts.agent is None):
        return []
    numbers = [step.number for step in orphans]
    events: list[e.Event] = [e.RunRecovered(run=run.id, steps=numbers, died=fate != "exited")]
    for step in orphans:
        if step.attempts[-1].intent.replay == "safe":
            events.append(cut_off(step, _DIED, facts.now))
        else:
            events.append(may_have_run(step, _DIED))
    return events


def _is_orphan(step: Step, facts: PlanInputs) -> bool:
    """Whether the step has an open attempt that neither this process nor a child is running."""
    return step.status == "running" and not (facts.in_flight(step) or step.child)


def _crash_loop(run: Run) -> str | None:
    for tool, deaths in run.deaths_in.items():
        if deaths >= MAX_DEATHS:
            return (
                f"The process has died {deaths} times inside the tool {tool!r}. "
                "Fix the tool, then resume the run."
            )
    if run.deaths >= MAX_DEATHS:
        return (
            f"The process has died {run.deaths} times with no progress in between. "
            "Find the cause, then resume the run."
        )
    return None


def _for_step(
    state: SessionState, run: Run, step: Step, agent: AgentSpec, facts: PlanInputs
) -> Action | None:
    """The next action for one open step, or None if there is nothing to do now."""
    if step.status == "running":
        if step.child:
            return _follow(run, step, agent, facts)
        if step.called:
            return _pause_if_spent(run, agent, facts) or Follow(step)
        return None
    if step.kind in (*WAIT_KINDS, *CHILD_KINDS) and (reused := freshness.reuse_result(step, facts)):
        return reused
    if step.kind in WAIT_KINDS:
        return workflow_driver.wait(step, facts)
    if step.kind in CHILD_KINDS or rollback.is_of_a_child(step):
        return Start(step)
    if step.problem:
        return e.StepEnded(step=step.number, status="failed", error=step.problem)
    if step.failure and (step.failure.retry_at or 0) > facts.now:
        return WakeAt(step.failure.retry_at or 0)
    if step.kind == "model" and state.only:
        return Start(step)
    if step.kind == "model":
        served = agent.served_by(failover.choose(state, step, agent, facts.now))
        return (
            agent_loop.before_call(state, run, step, facts)
            or freshness.reuse_reply(state, step, agent, facts)
            or _pause_if_spent(run, agent, facts)
            or compaction.before_call(state, run, step, served, facts)
            or hooks.before_model(state, step, agent, facts)
            or Start(step)
        )

    tool = facts.tool(step)
    if tool is None:
        return MissingCode(f"The {run.kind} {agent.name!r} has no {step.kind} {step.name!r} yet.")
    if hooked := hooks.before_tool(step, agent):
        return hooked
    call_check = facts.call_check(step)
    if call_check is None:
        return CheckCall(step)
    if step.failure:
        return _repeat(step, step.failure, tool)
    if call_check.invalid:
        return e.StepEnded(step=step.number, status="failed", error=call_check.invalid)
    return freshness.reuse_result(step, facts) or gate(state, step, tool, agent, call_check, facts)


def _pause_if_spent(run: Run, agent: AgentSpec, facts: PlanInputs) -> e.RunPaused | None:
    reason = budgets.over_budget(run, agent, facts.spent)
    return e.RunPaused(run=run.id, cause="limit", reason=reason) if reason else None


def _repeat(step: Step, failure: e.AttemptFailed, tool: ToolSpec) -> Action:
    """Repeat a call whose last attempt failed, if that is safe. Otherwise end its step."""
    # The tool must be safe both then and now: it may have been edited since the call began.
    if step.attempts[-1].intent.replay == "safe" and tool.replay == "safe":
        return Start(step)
    if failure.cut_off:
        return may_have_run(step, failure.error)
    return e.StepEnded(
        step=step.number, status="failed", error=failure.error, traceback=failure.traceback
    )


def _follow(run: Run, step: Step, agent: AgentSpec, facts: PlanInputs) -> Action:
    """End a step when its child run has ended. No thread is blocked while the child runs."""
    child, spent = facts.child(step)
    if child is None:
        return may_have_run(step, "The session that worked for it has been erased.")
    if step.kind == "undo":
        return e.StepEnded(step=step.number, status="done") if child.over else Follow(step)
    if child.ended is None:
        return _pause_if_spent(run, agent, facts) or Follow(step)
    if step.kind in CHILD_KINDS and child.ended.status != "done":
        error = f"The {child.kind} {child.agent!r} did not finish. {child.ended.reason}"
        status = child.ended.status
        return e.StepEnded(step=step.number, status=status, error=error, delegated=spent)
    if child.ended.resumable:
        reason = f"The subagent {child.agent!r} failed: {child.ended.reason}"
        return e.RunEnded(run=run.id, status="failed", reason=reason, resumable=True)
    if child.ended.status == "done":
        output = child.ended.output
        return e.StepEnded(step=step.number, status="done", output=output, delegated=spent)
    error = f"The subagent did not finish, and what it had done stays done. {child.ended.reason}"
    return e.StepEnded(step=step.number, status=child.ended.status, error=error, delegated=spent)


def _for_summary(state: SessionState, step: Step, facts: PlanInputs) -> Action | None:
    if step.status == "running":
        return cut_off(step, _DIED, facts.now) if _is_orphan(step, facts) else None
    if compaction.is_stale(state, step):
        return dropped(step)
    run = state.head
    idle = run is None or run.paused or run.ended
    if idle and not any(made.summary == step.number for made in state.asked.values()):
        return None  # spend nothing on a session that may never continue
    if step.failure and (step.failure.retry_at or 0) > facts.now:
        return WakeAt(step.failure.retry_at or 0)
    return Start(step)


def dropped(summary: Step, usage: e.Usage | None = None) -> e.StepEnded:
    error = "It was dropped, because the context had been reset meanwhile."
    return e.StepEnded(step=summary.number, status="cancelled", error=error, usage=usage)
