"""Replay checks for the agent loop: each request to the model, and the action after each reply."""

from ..._core import agent_loop, budgets, compaction, failover
from ..._core import events as e
from ..._core.actions import Action
from ..._core.answers import InvalidOutput
from ..._core.data import Json
from ..._core.settings import AgentSpec
from ..._core.state import Step
from ..._runtime.plan_inputs import PlanInputsBuilder
from .comparison import same, same_model, same_settings

_NEXT = "what the agent does next"


def _spec(here: PlanInputsBuilder) -> AgentSpec:
    assert here.agent is not None
    return here.agent.spec


def _in_words(action: Action | None) -> str:
    match action:
        case e.StepPlanned(kind="summary", input=covers):
            return f"summarises the first {covers['upto']} messages in {covers['most']} characters"
        case e.StepPlanned(kind="model", input={"correction": correction}):
            return f"tells the model: {correction}"
        case e.StepPlanned(kind="model") | None:
            return "asks the model"
        case e.RunPaused(reason=reason):
            return f"pauses: {reason}"
        case e.RunEnded(status="done"):
            return "answers"
        case e.RunEnded(reason=reason):
            return f"fails: {reason}"
        case e.StepPlanned(kind=kind):
            return f"goes on with a {kind}"
    return "waits for a summary"


def proposed(here: PlanInputsBuilder, number: int, recorded: e.Event) -> None:
    """Check that the current agent loop proposes the recorded event, before it is applied."""
    assert here.agent is not None
    # Validate the answer immediately, on this thread.
    inputs = here.plan_inputs()._replace(read_answer=here.agent.read_answer)
    now = agent_loop.propose(here.state, here.run, _spec(here), inputs)[0]
    same(number, _NEXT, _in_words(recorded), _in_words(now))
    if isinstance(recorded, e.RunEnded) and isinstance(now, e.RunEnded):
        decision = here.run.decisions.get("run_end")
        if not (decision and decision.rewritten):
            same(number, "the answer", recorded.output, now.output)


def answer(here: PlanInputsBuilder) -> Json:
    """The answer that the run is about to give."""
    assert here.agent is not None
    found = here.agent.read_answer(here.run.last.output["text"])
    if isinstance(found, InvalidOutput):
        same(here.run.last.number, _NEXT, "answers", f"refuses the answer: {found.problem}")
    return found


def limit(here: PlanInputsBuilder, number: int, *, reached: bool) -> None:
    """Check that the current limits pause the run here if, and only if, `reached` is true."""
    reason = budgets.limit_reached(here.run, _spec(here), here.plan_inputs().spent)
    if reached != bool(reason):
        pause = f"pauses: {reason}" if reason else "pauses at a limit"
        if reached:
            same(number, "its limits", pause, "goes on")
        else:
            same(number, "its limits", "goes on", pause)


def _compaction_before(here: PlanInputsBuilder, step: Step, fallback: int) -> Action | None:
    spec = _spec(here)
    served = spec.served_by(fallback if fallback <= len(spec.fallbacks) else 0)
    return compaction.before_call(here.state, here.run, step, served, here.plan_inputs())


def summary(here: PlanInputsBuilder, recorded: e.StepPlanned, then: AgentSpec | None) -> None:
    """Check that the current code also makes a summary before this model call.

    `then` is the agent's settings when the call was recorded.
    """
    step, spec = next(iter(here.run.open.values())), _spec(here)
    # Settings use context space too, so a change in them would be the real cause of a difference.
    same_settings(step.number, then or spec, spec)
    now = _compaction_before(here, step, failover.choose(here.state, step, spec, here.state.at))
    same(recorded.step, _NEXT, _in_words(recorded), _in_words(now))


def request(here: PlanInputsBuilder, step: Step, intent: e.StepStarted) -> None:
    """Check the model and the settings of a model call or a summary, before its last intent."""
    if here.run.configured is None:
        return
    then, now = here.run.configured.agent, _spec(here)
    same_model(step.number, then.served_by(intent.fallback).model, not intent.fallback, now)
    if step.kind == "model":
        same_settings(step.number, then, now)
        if intent.messages and not here.state.only:
            first = _compaction_before(here, step, intent.fallback)
            same(step.number, _NEXT, _in_words(None), _in_words(first))
