"""A session as the view draws it. labextension/src/protocol.ts gives the shapes."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from .._api.run import Run as RunHandle
from .._api.session import Session
from .._core.data import Json, as_text, encode, shorten, well_formed
from .._core.events import RunRecovered, Usage
from .._core.messages import Reply
from .._core.redaction import redact
from .._core.state import Attempt, Line, Run, Step
from .._runtime.engine import Engine
from .._runtime.prompts import Notice, Ticket
from .._runtime.standing import standing

ROWS = 100
CLIP = 2000

Drawn = dict[str, Any]


@dataclass(eq=False)
class Panel:
    """What one part of an output shows: a run, or with none, a whole session."""

    engine: Engine
    session: str
    run: str | None = None
    notices: list[Notice] = field(default_factory=list)
    ticket: Ticket | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    most_rows: int = ROWS
    expanded: set[str] = field(default_factory=set)
    _ended_rows: dict[tuple[object, ...], Drawn] = field(default_factory=dict)

    @classmethod
    def of(cls, handle: RunHandle | Session) -> "Panel":
        if isinstance(handle, Session):
            return cls(handle._engine, handle._id)
        return cls(handle._engine, handle._session, handle._id)

    def draw(self) -> tuple[Drawn, list[Drawn]]:
        return self.engine.loop.read(self._draw)

    def _draw(self) -> tuple[Drawn, list[Drawn]]:
        self._follow_conversation()
        entry, line = self.engine.ledger.entry(self.session), self.engine.ledger.line(self.session)
        steps = line.runs[self.run].steps if self.run else line.steps
        # No gate is left out, however many calls one reply made.
        first_gate = next((s.number for s in (line.head.pending if line.head else ())), None)
        count = max(
            self.most_rows, steps[-1].number - first_gate + 1 if steps and first_gate else 0
        )
        shown = steps[-count:]
        runs = [self.run] if self.run else [*(s.run for s in shown if s.run), *line.unfinished]

        known, self._ended_rows = self._ended_rows, {}
        rows = []
        for step in shown:
            key = (line.id, step.id, step.id in self.expanded, len(step.breaks), step.late_result)
            row = known.get(key) or self._row(line, step)
            rows.append(row)
            if step.outcome:
                self._ended_rows[key] = row

        origin = None
        if entry.archived or entry.old_line_of:
            origin = "archived" if entry.archived else f"old line of {entry.old_line_of}"
        elif entry.created.cause == "fork" and entry.created.parent:
            parent = self.engine.ledger.entry(entry.created.parent).name
            origin = f"fork of {parent} at step {entry.created.at_step}"
        panel = {
            "id": self.id,
            "session": entry.name,
            "origin": origin,
            "notices": [{"level": n.level, "text": well_formed(n.text)} for n in self.notices],
            "earlier": len(steps) - len(shown),
            "runs": [self._run(line, line.runs[run]) for run in dict.fromkeys(runs)],
        }
        return panel, rows

    def _follow_conversation(self) -> None:
        """When a later cell is edited, this cell's run is still part of the conversation."""
        ledger = self.engine.ledger
        entry = ledger.entry(self.session)
        current = ledger.catalog.names.get(entry.old_line_of or "")
        if self.ticket and current and current.created.family == entry.created.family:
            run = ledger.line(current.id).runs.get(self.run or "")
            if run and run.over and ledger.line(entry.id).runs[run.id].over:
                self.session = current.id

    def _run(self, line: Line, run: Run) -> Drawn:
        now, agent = standing(self.engine, line, run), run.configured and run.configured.agent
        answer = None
        if run.ended and now.status == "done":
            output = run.ended.output
            kind = "markdown" if isinstance(output, str) else "json"
            answer = {"format": kind, "text": as_text(output, indent=2)}
        actions = ["cancel"] if not run.over else []
        if now.status in ("running", "queued"):
            actions.insert(0, "pause")
        elif now.status in ("paused", "failed") or (now.status == "waiting" and not run.pending):
            actions.insert(0, "resume")
        if run.over:
            again = self.ticket and (self.ticket.from_journal or now.status != "done")
            actions = ["again"] if again else []
        return {
            "id": run.id,
            "agent": run.agent,
            "model": agent.model.name if agent else "",
            "scripted": bool(agent and agent.model.provider == "scripted"),
            "prompt": shorten(run.prompt, 120),
            "status": now.status,
            # A gate speaks for itself.
            "reason": now.obstacle if now.status == "waiting" else now.reason,
            "answer": answer,
            "from_journal": bool(self.ticket and self.ticket.from_journal),
            "usage": run.usage.model_dump(),
            "actions": [] if self.engine.ledger.entry(line.id).archived else actions,
        }

    def _row(self, line: Line, step: Step) -> Drawn:
        def clip(text: str | None) -> Drawn | None:
            if text is None:
                return None
            most = len(text) if step.id in self.expanded else CLIP
            return {"text": text[:most], "omitted": max(len(text) - most, 0)}

        flight = self.engine.scheduler.attempts.flights.get(step.id)
        # An intent with no outcome, and nobody making the call: its process has died.
        orphan = step.status == "running" and flight is None
        unsafe = bool(step.attempts) and step.attempts[-1].intent.replay != "safe"
        run, trouble = line.run_of(step), step.outcome or step.failure
        output, output_format = editable(step)
        changes = [*step.changes]
        for name, seq in step.outcome.shared.items() if step.outcome else ():
            changes.append(self.engine.ledger.shared(name).changes[seq])
        retrying = step.status == "planned" and step.failure and not step.failure.cut_off
        return {
            "key": f"{self.id}:{step.number}",
            "panel": self.id,
            "run": step.run,
            "id": step.id,
            "number": step.number,
            "kind": step.kind,
            "name": step.name,
            "status": "interrupted" if orphan and unsafe else step.status,
            "intent": bool(step.attempts) or step.kind == "prompt",
            "outcome": step.outcome is not None,
            "inherited": step.inherited and bool(run and run.borrowed),
            "summary": _summary(step),
            "notes": _notes(step),
            "started_at": step.started_at,
            "ended_at": step.attempts[-1].ended_at if step.attempts else step.ended_at,
            "retry_at": step.failure.retry_at if retrying and step.failure else None,
            "silent": bool(flight and flight.silent),
            "usage": step.usage.model_dump() if isinstance(step.usage, Usage) else None,
            "input": clip(_input(step)),
            "output": clip(output),
            "output_format": output_format,
            "error": clip(step.error or None),
            "traceback": clip(trouble.traceback if trouble else None),
            "printed": clip("".join(step.printed) or None),
            "changes": [
                {"document": change.name, "patch": clip(_patch(change.patch))} for change in changes
            ],
            "attempts": [_attempt(step, attempt, orphan) for attempt in step.attempts],
            "streaming": redact(well_formed("".join(flight.streamed))) or None if flight else None,
            "gate": _gate(step),
            "breaks": [*map(_break, step.breaks), *["The process ended during this call"] * orphan],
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


def _summary(step: Step) -> str:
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


def _attempt(step: Step, attempt: Attempt, orphan: bool) -> Drawn:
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


def _break(event: RunRecovered) -> str:
    what = "The kernel died" if event.died else "The kernel was shut down"
    if not event.steps:
        return f"{what} here"
    return f"{what} during step{'s' * (len(event.steps) > 1)} {', '.join(map(str, event.steps))}"
