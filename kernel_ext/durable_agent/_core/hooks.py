"""Decides when hooks run, and applies their decisions to the plan and the state."""

from dataclasses import replace

from . import events as e
from .actions import Action, PlanInputs, RunHooks
from .closing import close_steps
from .data import digest, encode
from .exact_values import readable
from .settings import AgentSpec
from .state import Run, SessionState, Step

WITHHELD = "The result was withheld."
UNSEEN = "unseen"


# For `plan`.


def _stop(run: Run, decision: e.HookDecided) -> list[Action]:
    reason = f"A hook blocked it: {decision.blocked}"
    return [*close_steps(run, reason), e.RunEnded(run=run.id, status="cancelled", reason=reason)]


def before_run(state: SessionState, run: Run, agent: AgentSpec) -> list[Action]:
    points: list[e.Point] = ["run_start"] if state.welcomed else ["session_start", "run_start"]
    for point in points:
        decision = run.decisions.get(point)
        if decision is None and point in agent.hooks:
            return [RunHooks(point)]
        if decision and decision.blocked is not None:
            return _stop(run, decision)
    return []


def reviews(run: Run) -> list[Action]:
    """Run the `after_model` and `after_tool` hooks on the results that they have not seen."""
    return [RunHooks(point_after(step), step) for step in run.unreviewed.values()]


def if_blocked(run: Run) -> list[Action]:
    return _stop(run, run.blocked) if run.blocked else []


def before_model(
    state: SessionState, step: Step, agent: AgentSpec, facts: PlanInputs
) -> Action | None:
    if "before_model" not in agent.hooks:
        return None
    about = request_mark(state, len(facts.transcript().messages))
    decision = step.decided("before_model")
    return None if decision and decision.about == about else RunHooks("before_model", step, about)


def request_mark(state: SessionState, messages: int) -> str:
    """Identifies a model request by its context and its number of messages."""
    return f"{state.context_number}/{messages}"


def before_tool(step: Step, agent: AgentSpec) -> Action | None:
    """Run the hooks that precede a tool call, or deny the call if a hook has blocked it.

    After a person edits the arguments, `before_tool` hooks run again, but can then only block.
    """
    if step.attempts or not (agent.hooks or step.decisions):
        return None
    about = "" if step.edited is None else digest(step.edited)
    asked, at_gate = step.decided("before_tool"), step.decided("gate_open")
    if blocked := next((d for d in (asked, at_gate) if d and d.blocked is not None), None):
        return e.StepEnded(step=step.number, status="denied", error=blocked.blocked)
    if (
        "before_tool" in agent.hooks
        and step.kind != "undo"
        and not (asked and asked.about == about)
    ):
        return RunHooks("before_tool", step, about)
    if "gate_open" in agent.hooks and step.gate and not (step.approved or at_gate):
        return RunHooks("gate_open", step)
    return None


def before_answer(run: Run, agent: AgentSpec, proposed: list[Action]) -> list[Action]:
    ended = next(iter(proposed), None)
    if not (isinstance(ended, e.RunEnded) and ended.status == "done"):
        return proposed
    about = str(len(run.steps))
    decision = run.decisions.get("run_end")
    if decision is None or decision.about != about:
        wanted = "run_end" in agent.hooks
        return [RunHooks("run_end", None, about, readable(ended.output))] if wanted else proposed
    if decision.blocked is not None:
        return _stop(run, decision)
    if decision.rewritten:
        return [replace(ended, output=decision.value), *proposed[1:]]
    return proposed


def withhold_unseen(run: Run) -> list[e.HookDecided]:
    """Decisions that withhold the results that hooks had not seen when the run ended.

    They are stored as events because the SQL views depend on them.
    """
    return [
        e.HookDecided(point=point_after(step), run=run.id, step=number, about=UNSEEN, blocked="")
        for number, step in run.unreviewed.items()
    ]


def point_after(step: Step) -> e.Point:
    return "after_model" if step.kind == "model" else "after_tool"


# For the fold.


def needs_review(step: Step) -> bool:
    """Whether hooks must see the step's outcome before anything else uses it.

    The outcome is stored first, so that a crash in a hook cannot lose it.
    """
    configured = step.attempts[-1].configured if step.attempts else None
    if not (configured and configured.agent.hooks and step.outcome) or step.outcome.replaced:
        return False
    has_result = step.status == "done" or (step.status == "failed" and step.kind != "model")
    is_call = step.kind in ("model", "tool", "task")
    return has_result and is_call and point_after(step) in configured.agent.hooks


def take_in(state: SessionState, event: e.HookDecided) -> None:
    run = state.runs[event.run]
    if event.step is None:
        run.decisions[event.point] = event
        state.welcomed |= event.point == "session_start" and event.blocked is None
        if event.point == "run_start" and event.rewritten:
            run.prompt = encode(event.value) if run.flow else event.value
        return
    step = state.step(event.step)
    step.decisions = (step.decisions or {}) | {event.point: event}
    if event.point == "before_tool" and event.rewritten:
        step.rewritten, step.gate = event.value, None  # a gate shows what would really run
    if event.blocked is not None and event.point in ("before_model", "after_model"):
        run.blocked = event
    if event.point in ("after_model", "after_tool"):
        release(run, step, event)


def release(run: Run, step: Step, event: e.HookDecided | None) -> None:
    """Apply the hooks' decision to a step's outcome, and make the outcome available.

    `event` is None if the run ended before the hooks decided. The result is then withheld, because
    the model must not get a result that hooks have not seen.
    """
    step.unreviewed = False
    run.unreviewed.pop(step.number, None)
    outcome = step.outcome
    if outcome is None or (event and event.blocked is None and not event.rewritten):
        return
    step.raw = outcome
    text = f"{WITHHELD} {(event and event.blocked) or ''}".strip()
    if outcome.status != "done":
        error = event.value if event and event.rewritten else text
        step.outcome = replace(outcome, error=error, traceback=None, raised=None, code=None)
    elif event and event.rewritten:
        step.outcome, step.shown = replace(outcome, output=event.value), None
    else:
        output = {"text": text, "calls": []} if step.kind == "model" else text
        step.outcome, step.shown = replace(outcome, output=output), None
