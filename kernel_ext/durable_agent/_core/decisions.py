"""Applies the stored decisions of hooks to steps and runs, and withholds results until then."""

from dataclasses import replace

from . import events as e
from .data import encode
from .state import Run, SessionState, Step

WITHHELD = "The result was withheld."
UNSEEN = "unseen"


def request_mark(state: SessionState, messages: int) -> str:
    """Identifies a model request by its context and its number of messages."""
    return f"{state.context_number}/{messages}"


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


def is_reviewable(step: Step) -> bool:
    """Whether the step is a call whose outcome `after_model` or `after_tool` hooks would see."""
    has_result = step.status == "done" or (step.status == "failed" and step.kind != "model")
    return has_result and bool(step.attempts) and step.kind in ("model", "tool", "task")


def needs_review(step: Step) -> bool:
    """Whether hooks must see the step's outcome before anything else uses it.

    The outcome is stored first, so that a crash in a hook cannot lose it.
    """
    configured = step.attempts[-1].configured if step.attempts else None
    if not (configured and configured.agent.hooks and step.outcome) or step.outcome.replaced:
        return False
    return is_reviewable(step) and point_after(step) in configured.agent.hooks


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
