"""A step as the view draws it. labextension/src/protocol.ts gives the shapes."""

from dataclasses import asdict
from typing import Any

from .._core.data import Json, as_text, encode, shorten, well_formed
from .._core.events import Usage
from .._core.messages import Reply
from .._core.redaction import redact
from .._core.state import Attempt, Break, Line, Step
from .._runtime.engine import Engine

CLIP = 2000

Drawn = dict[str, Any]


def clipped(text: str, most: int | None) -> Drawn:
    kept = text[:most]
    return {"text": kept, "omitted": len(text) - len(kept)}


def draw_row(engine: Engine, line: Line, step: Step, panel: str, *, whole: bool = False) -> Drawn:
    def clip(text: str | None) -> Drawn | None:
        return None if text is None else clipped(text, None if whole else CLIP)

    flight = engine.scheduler.attempts.flights.get(step.id)
    # An intent with no outcome, and nobody making the call: its process has died.
    orphan = step.status == "running" and flight is None
    unsafe = bool(step.attempts) and step.attempts[-1].intent.replay != "safe"
    run, trouble = line.run_of(step), step.outcome or step.failure
    output, output_format = editable(step)
    changes = [*step.changes]
    for name, seq in step.outcome.shared.items() if step.outcome else ():
        # A salvaged journal may lack it.
        changes += filter(None, [engine.ledger.shared(name).changes.get(seq)])
    retrying = step.status == "planned" and step.failure and not step.failure.cut_off
    return {
        "key": f"{panel}:{step.number}",
        "panel": panel,
        "run": step.run,
        "id": step.id,
        "number": step.number,
        "kind": step.kind,
        "name": step.name,
        "status": "interrupted" if orphan and unsafe else step.status,
        "intent": bool(step.attempts) or step.kind == "prompt",
        "outcome": step.outcome is not None,
        "inherited": step.inherited and bool(run and run.borrowed),
        "summary": summary_of(step),
        "notes": _notes(step),
        "started_at": step.started_at,
        "ended_at": step.attempts[-1].ended_at if step.attempts else step.ended_at,
        "retry_at": step.failure.retry_at if retrying and step.failure else None,
        "silent": bool(flight and flight.silent),
        "usage": asdict(step.usage) if isinstance(step.usage, Usage) else None,
        "input": clip(_input(step)),
        "output": clip(output),
        "output_format": output_format,
        "error": clip(step.error or None),
        "traceback": clip(trouble.traceback if trouble else None),
        "printed": clip("".join(step.printed) or None),
        "changes": [
            {"document": change.name, "patch": clip(_patch(change.patch))} for change in changes
        ],
        "attempts": [draw_attempt(step, attempt, orphan) for attempt in step.attempts],
        "streaming": redact(well_formed("".join(flight.streamed))) or None if flight else None,
        "gate": _gate(step),
        "breaks": [
            *map(describe_break, step.breaks),
            *["The process ended during this call"] * orphan,
        ],
    }


def editable(step: Step) -> tuple[str | None, str]:
    """A step's result as the text that a person edits for a fork, and that text's format."""
    if step.status != "done":
        return None, "text"
    value = step.output
    if step.kind == "model":
        reply = Reply.model_validate(value)
        calls = [{"name": call.name, "arguments": call.arguments} for call in reply.calls]
        value = {"text": reply.text, "calls": calls} if calls else reply.text
    return as_text(value, indent=2), "text" if isinstance(value, str) else "json"


def _input(step: Step) -> str | None:
    if step.kind == "model":
        return step.input["correction"] if step.input else None
    return as_text(step.input, indent=2) if step.kind != "prompt" else None


def summary_of(step: Step) -> str:
    if step.kind == "prompt":
        return shorten(step.output, 160)
    if step.kind == "model":
        if step.status != "done":
            return shorten(step.error or "", 160)
        reply = Reply.model_validate(step.output)
        calls = f"calls {', '.join(call.name for call in reply.calls)}" if reply.calls else ""
        return shorten(" · ".join(filter(None, [shorten(reply.text, 120), calls])), 160)
    arguments = step.call.removeprefix(step.name)[1:-1]
    result = as_text(step.output) if step.status == "done" else step.error
    return " → ".join(filter(None, [arguments, result and shorten(result, 100)]))


def _notes(step: Step) -> list[str]:
    notes = []
    if step.approved:
        notes.append("approved" if step.edited is None else "approved with edited arguments")
    if step.outcome and step.outcome.replaced:
        notes.append("result replaced")
    if step.kind == "model" and step.status == "done" and step.output.get("finish") == "length":
        notes.append("cut off at the length limit")
    if step.late_result is not None:
        notes.append(f"it ended later, with: {shorten(step.late_result, 60)}")
    return notes


def _patch(operations: list[dict[str, Json]]) -> str:
    return "\n".join(
        f"{op['op']} {op['path'] or 'all'}" + (f": {encode(op['value'])}" if "value" in op else "")
        for op in operations
    )


def draw_attempt(step: Step, attempt: Attempt, orphan: bool) -> Drawn:
    if attempt.failure:
        result = "cut off" if attempt.failure.cut_off else "failed"
    elif step.status in ("done", "failed") or (step.status == "running" and not orphan):
        result = step.status
    else:
        result = "cut off"
    return {
        "number": attempt.intent.attempt,
        "started_at": attempt.started_at,
        "ended_at": attempt.ended_at,
        "result": result,
        "error": shorten(attempt.failure.error, 200) if attempt.failure else None,
    }


def _gate(step: Step) -> Drawn | None:
    if step.gate is None or step.status != "waiting":
        return None
    return {
        "code": step.code,
        "arguments": encode(step.input, indent=2),
        "reason": step.gate.reason,
        "warning": step.gate.warning,
    }


def describe_break(outage: Break) -> str:
    event = outage.recovery
    what = "The kernel died" if event.died else "The kernel was shut down"
    if not event.steps:
        return f"{what} here"
    return f"{what} during step{'s' * (len(event.steps) > 1)} {', '.join(map(str, event.steps))}"
