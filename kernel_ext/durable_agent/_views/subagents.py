"""A subagent's progress and gates, as they show under the step that waits for it."""

from dataclasses import asdict

from .._core.state import Step
from .._runtime import children
from .._runtime.engine import Engine
from .._runtime.standing import standing
from .rows import Drawn, draw_row, label_of, summary_of

LATEST = 3


def draw_child(engine: Engine, step: Step, panel: str) -> Drawn | None:
    """Once the step has ended, its own row says all there is, and the child need not be read."""
    ledger = engine.ledger
    child = None if step.outcome else children.child_of(ledger, step)
    if child is None:
        return None
    now = standing(engine, child.line, child.run)
    return {
        "session": ledger.entry(child.line.id).name,
        "status": now.status,
        # What holds it up holds up the run around it, which says so.
        "reason": now.reason if now.status == "running" else None,
        "steps": len(child.line.steps),
        "usage": asdict(children.usage_of(ledger, child.run)),
        "latest": [
            {"number": s.number, "name": label_of(s), "summary": summary_of(s), "status": s.status}
            for s in child.line.steps[-LATEST:]
            if s.status != "waiting"
        ],
        "gates": [
            draw_row(engine, home, gated, panel) | {"session": ledger.entry(home.id).name}
            for home, gated in children.pending(ledger, child.line, child.run)
        ],
    }
