"""`actions = plan(state)`: decides what a session does next.

The guarantees about recovery are decided here, and those about approval in `gates`. There is no
separate code for resuming: after a crash, the same rules are applied to different inputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from . import events as e
from .actions import Action, MissingCode, PlanInputs, Position, Proposal, Start, Wait, WakeAt
from .closing import cut_off, may_have_run
from .message_steps import prompt_step
from .settings import ToolSpec
from .state import Run, SessionState, Step

MAX_DEATHS = 3
"""The number of crashes without progress after which a run pauses (guarantee 9)."""

DIED = "The process ended during this call."

StepRule = Callable[[Position, Step], Action | None]


class DriverRules(Protocol):
    def drives(self, state: SessionState, run: Run) -> bool: ...

    def propose(self, here: Position) -> Proposal: ...


@dataclass(frozen=True)
class Rules:
    """The pure functions that features add to `plan`. `_runtime/interfaces.py` describes each."""

    drivers: Sequence[DriverRules]
    before_run: Sequence[Callable[[Position], list[Action] | None]]
    amend: Sequence[Callable[[Position, Proposal], Proposal]]
    before_step: Mapping[str, Sequence[StepRule]]
    """By the kind of step."""
    while_running: Mapping[str, Sequence[StepRule]]
    """By the kind of step."""
    beside_run: Sequence[Callable[[SessionState, PlanInputs], Action | None]]


def plan(
    state: SessionState, facts: PlanInputs, rules: Rules, *, with_run: bool = True
) -> list[Action]:
    """The next actions for a session. The runtime carries them out, and then calls this again."""
    actions = _for_run(state, state.head, facts, rules) if state.head and with_run else []
    # An event may pause the run, so background work is planned only after events are applied.
    if state.summary and not any(isinstance(action, e.Event) for action in actions):
        actions += filter(None, (rule(state, facts) for rule in rules.beside_run))
    return actions


def _for_run(state: SessionState, run: Run, facts: PlanInputs, rules: Rules) -> list[Action]:
    """The next actions for one run. The checks are in order of priority."""
    if run.ended:
        return []
    if run.steps and (events := _take_over(run, facts)):
        return [*events]
    here = Position(state, run, facts.agent, facts) if facts.agent else None
    for rule in rules.before_run:
        if here and (actions := rule(here)) is not None:
            return actions
    if run.paused:
        return []
    if reason := _crash_loop(run):
        return [e.RunPaused(run=run.id, cause="crashes", reason=reason)]
    if here is None:
        return [MissingCode(f"The {run.kind} {run.agent!r} is not defined here yet.")]
    if not run.steps and not run.rollback:
        return [*prompt_step(state, run)]

    proposal = next(each for each in rules.drivers if each.drives(state, run)).propose(here)
    for amend in rules.amend:
        proposal = amend(here, proposal)
    decided = [
        _for_step(here, each, rules) if isinstance(each, Step) else each for each in proposal
    ]
    return [action for action in decided if not isinstance(action, Wait)]


def _for_step(here: Position, step: Step, rules: Rules) -> Action:
    """The next action for one open step. The first rule that has an action decides."""
    if step.status == "running":
        return _first_action(rules.while_running.get(step.kind, ()), here, step) or Wait()
    if step.problem:
        return e.StepEnded(step=step.number, status="failed", error=step.problem)
    if step.failure and (step.failure.retry_at or 0) > here.facts.now:
        return WakeAt(step.failure.retry_at or 0)
    if step.kind not in rules.before_step:
        return MissingCode(f"Nothing here can carry out a step of the kind {step.kind!r}.")
    return _first_action(rules.before_step[step.kind], here, step) or Start(step)


def _first_action(rules: Sequence[StepRule], here: Position, step: Step) -> Action | None:
    for rule in rules:
        if action := rule(here, step):
            return action
    return None


def _take_over(run: Run, facts: PlanInputs) -> list[e.Event]:
    """Record that this process continues another's run, and close the attempts left open.

    A call that is safe to repeat gets another attempt. Any other call ends as interrupted, because
    it may have run (guarantee 3).
    """
    orphans = [step for step in run.open.values() if is_orphan(step, facts)]
    fate = facts.last_process
    if not orphans and (fate == "alive" or run.paused or facts.agent is None):
        return []
    numbers = [step.number for step in orphans]
    events: list[e.Event] = [e.RunRecovered(run=run.id, steps=numbers, died=fate != "exited")]
    for step in orphans:
        if step.attempts[-1].intent.replay == "safe":
            events.append(cut_off(step, DIED, facts.now))
        else:
            events.append(may_have_run(step, DIED))
    return events


def is_orphan(step: Step, facts: PlanInputs) -> bool:
    """Whether the step has an open attempt that neither this process nor a child is running."""
    return step.status == "running" and not (step.id in facts.running or step.child)


def after_failed_attempt(step: Step, failure: e.AttemptFailed, tool: ToolSpec) -> Action:
    """Repeat a call whose last attempt failed, if that is safe. Otherwise end its step."""
    # The tool must be safe both then and now: it may have been edited since the call began.
    if step.attempts[-1].intent.replay == "safe" and tool.replay == "safe":
        return Start(step)
    if failure.cut_off:
        return may_have_run(step, failure.error)
    return e.StepEnded(
        step=step.number, status="failed", error=failure.error, traceback=failure.traceback
    )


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
