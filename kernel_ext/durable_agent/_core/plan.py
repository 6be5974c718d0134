"""actions = plan(state). The guarantees about gates and recovery are decided here.

There is no separate path for resuming: after a crash the same questions get other answers.
"""

from . import agent_loop
from . import events as e
from .actions import Action, Examine, Lacks, Start, Verdict, WakeAt, World
from .settings import AgentSpec, ToolSpec
from .state import Line, Run, Step

MAX_DEATHS = 3


def plan(line: Line, world: World) -> list[Action]:
    """What to do next in a session. The runtime does it, and asks again."""
    run = line.head
    if run is None or run.ended:
        return []
    if not run.steps:
        return [] if run.paused else [*agent_loop.begin(line, run)]
    if events := _take_over(run, world):
        return [*events]

    agent = world.agent
    if run.paused:
        raised = run.paused.cause == "limit" and agent and not agent_loop.at_limit(run, agent)
        return [e.RunResumed(run=run.id)] if raised else []
    if reason := _crash_loop(run):
        return [e.RunPaused(run=run.id, cause="crashes", reason=reason)]
    if agent is None:
        return [Lacks(f"The agent {run.agent!r} is not defined here yet.")]
    if not run.open:
        return [*agent_loop.propose(line, run, agent, world)]
    return [action for step in run.open.values() if (action := _next(run, step, agent, world))]


def _take_over(run: Run, world: World) -> list[e.Event]:
    """Mark where another process left off, and close the attempts that it left open."""
    orphans = [s for s in run.open.values() if s.status == "running" and not world.in_flight(s)]
    fate = world.fate(run.epoch)
    if not orphans and (fate == "alive" or run.paused or world.agent is None):
        return []
    numbers = [step.number for step in orphans]
    events: list[e.Event] = [e.RunRecovered(run=run.id, steps=numbers, died=fate != "exited")]
    what = "The process ended during this call."
    for step in orphans:
        if step.attempts[-1].intent.replay == "safe":
            events.append(cut_off(step, what, world.now))
        else:
            events.append(may_have_run(step, what))
    return events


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


def _next(run: Run, step: Step, agent: AgentSpec, world: World) -> Action | None:
    if step.status == "running":
        return None
    if step.problem:
        return e.StepEnded(step=step.number, status="failed", error=step.problem)
    if step.failure and (step.failure.retry_at or 0) > world.now:
        return WakeAt(step.failure.retry_at or 0)
    if step.kind == "model":
        return Start(step)

    tool = agent.tools.get(step.name)
    if tool is None:
        return Lacks(f"The agent {agent.name!r} has no tool {step.name!r} yet.")
    verdict = world.verdict(step)
    if verdict is None:
        return Examine(step)
    if step.failure:
        return _repeat(step, step.failure, tool)
    if verdict.invalid:
        return e.StepEnded(step=step.number, status="failed", error=verdict.invalid)
    return _gate(step, verdict, _repeat_warning(run, step, tool, verdict, world))


def _repeat(step: Step, failure: e.AttemptFailed, tool: ToolSpec) -> Action:
    """Decide what becomes of a call that has an intent but no outcome."""
    # Both must agree: the tool may have been edited since the call began.
    if step.attempts[-1].intent.replay == "safe" and tool.replay == "safe":
        return Start(step)
    if failure.cut_off:
        return may_have_run(step, failure.error)
    return e.StepEnded(
        step=step.number, status="failed", error=failure.error, traceback=failure.traceback
    )


def _gate(step: Step, verdict: Verdict, warning: str | None) -> Action | None:
    """Let a call through, or hold it for a person."""
    reason = verdict.hold or (step.gate.reason if step.gate else "It may repeat an effect.")
    # An approval that was given without the warning does not cover the repeat.
    unwarned = warning and not (step.gate and step.gate.warning)
    if unwarned or (verdict.hold and step.gate is None):
        return e.GateOpened(step=step.number, reason=reason, warning=warning)
    return None if step.status == "waiting" else Start(step)


def _repeat_warning(
    run: Run, step: Step, tool: ToolSpec, verdict: Verdict, world: World
) -> str | None:
    if tool.replay == "safe":
        return None
    for earlier in run.interrupted:
        if earlier.name == step.name and earlier.attempts[-1].intent.digest == verdict.digest:
            return f"The same call was interrupted at step {earlier.number}, and may have run."
    if where := world.started_elsewhere(step):
        return f"{step.name} has already been started in {where}, so this may repeat its effect."
    return None


def may_have_run(step: Step, what: str) -> e.StepEnded:
    error = f"{what} It may have run, in whole or in part."
    return e.StepEnded(step=step.number, status="interrupted", error=error)


def cut_off(step: Step, what: str, now: float) -> e.AttemptFailed:
    return e.AttemptFailed(step=step.number, error=what, cut_off=True, retry_at=now)


def close_steps(run: Run, what: str) -> list[e.Event]:
    """Give every open step an outcome, because its run will not go on."""
    events: list[e.Event] = []
    for step in run.open.values():
        if step.status == "running" and step.attempts[-1].intent.replay != "safe":
            events.append(may_have_run(step, what))
        elif step.status == "failed":
            events.append(e.StepEnded(step=step.number, status="failed", error=step.error))
        else:
            error = what if step.attempts else f"{what} This call never started."
            events.append(e.StepEnded(step=step.number, status="cancelled", error=error))
    return events
