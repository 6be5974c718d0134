"""A step in one line: its marks, its label and its summary."""

from .._core.data import as_text, shorten
from .._core.messages import Reply
from .._core.state import Step, call_in_words
from .._core.step_kinds import (
    CHILD_KINDS,
    CODE_KINDS,
    KINDS_WITHOUT_INTENT,
    MESSAGE_KINDS,
    WAIT_KINDS,
)
from .models import StepLine
from .times import utc_time

_OUTCOME_MARKS = {"done": "●", "failed": "✕", "interrupted": "?", "denied": "⊘", "cancelled": "-"}


def draw_line(step: Step) -> StepLine:
    return {
        "number": step.number,
        "kind": step.kind,
        "name": step.name,
        "status": step.status,
        "intent": bool(step.attempts) or step.kind in KINDS_WITHOUT_INTENT,
        "summary": summary_of(step),
    }


def marks_of(line: StepLine) -> str:
    """A step's two marks: one for the intent, then one for the outcome."""
    return ("●" if line["intent"] else "○") + _OUTCOME_MARKS.get(line["status"], "○")


def label_of(kind: str, name: str) -> str:
    return name if kind in (*CODE_KINDS, *CHILD_KINDS, "signal", "value") else kind


def summary_of(step: Step) -> str:
    if step.kind in (*MESSAGE_KINDS, "summary"):
        return shorten(as_text(step.output) if step.status == "done" else step.error or "", 160)
    if step.kind == "model":
        if step.status != "done":
            return shorten(step.error or "", 160)
        reply = Reply.model_validate(step.output)
        calls = f"calls {', '.join(call.name for call in reply.calls)}" if reply.calls else ""
        return shorten(" · ".join(filter(None, [shorten(reply.text, 120), calls])), 160)
    arguments = step.call.removeprefix(step.name)[1:-1]
    result = as_text(step.output) if step.status == "done" else step.error
    if step.kind in WAIT_KINDS:
        arguments = "waits for a signal" if step.kind == "signal" and not step.outcome else ""
        arguments += f"until {utc_time(step.due)}" if step.kind == "sleep" and step.due else ""
        result = step.error if step.kind == "sleep" else result
    elif step.kind == "workflow":
        arguments = call_in_words("", "", step.input["arguments"])[1:-1]
    return " → ".join(filter(None, [arguments, result and shorten(result, 100)]))
