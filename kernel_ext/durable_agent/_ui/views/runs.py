"""Builds a timeline's data for a run, and for the prompts and messages queued behind it."""

import itertools
from dataclasses import asdict

from ..._core.data import as_text, shorten
from ..._core.figures import counted, dollars
from ..._core.inputs import in_words
from ..._core.state import Run, SessionState
from ..._core.usage import Usage
from ..._features.children import ownership
from ..._runtime.engine import Engine
from ..._runtime.run_status import standing
from .rows import Drawn


def draw_run(engine: Engine, state: SessionState, run: Run, last_shown: int) -> Drawn:
    now = standing(engine, state, run)
    agent = run.configured and run.configured.agent
    answer = None
    if run.ended and now.status == "done" and run.last.number <= last_shown:
        output = run.output
        kind = "markdown" if isinstance(output, str) else "json"
        answer = {"format": kind, "text": as_text(output, indent=2)}
    actions = [] if run.over else ["cancel"]
    at_gate = ownership.asking(engine.ledger, state, run)
    asleep = now.status == "waiting" and not (at_gate or now.obstacle)
    if now.status in ("running", "queued") or asleep:
        actions.insert(0, "pause")
    elif run.paused and run.paused.changed:
        actions[:0] = ["continue", "restart"]
    elif not run.over and not (now.status == "waiting" and at_gate):
        actions.insert(0, "resume")
    usage = ownership.usage_of(engine.ledger, state, run)
    budgets = _budgets(run, usage)
    agreed = state.step(run.paused.fork_at) if run.paused and run.paused.fork_at else None
    return {
        "id": run.id,
        "agent": run.agent,
        "model": agent.model.name if agent else "",
        "scripted": bool(agent and agent.model.provider == "scripted"),
        "prompt": shorten(run.prompt, 120),
        "status": now.status,
        # A gate shows its own reason, so the run does not repeat it.
        "reason": now.obstacle if now.status == "waiting" else now.reason,
        "answer": answer,
        "from_journal": False,
        **({"redone": text} if (text := _redone(run)) else {}),
        "usage": asdict(usage),
        **({"budgets": budgets} if budgets else {}),
        **({"fork_at": {"number": agreed.number, "step": agreed.id}} if agreed else {}),
        "actions": actions,
    }


def _redone(run: Run) -> str | None:
    """A sentence that says why the run was redone, and which steps were reused."""
    if not (run.redone and run.redone.changed):
        return None
    why = f"{in_words(run.redone.changed)} changed."
    start = run.redone.from_step
    said = f"Redone from step {start}: {why}" if start else f"Redone: {why}"
    reused = [s.number for s in run.steps if s.reused or (s.inherited and s.kind != "summary")]
    if len(reused) < 2:
        return f"{said} Step {reused[0]} was reused." if reused else said
    return f"{said} Steps {_ranges(reused)} were reused."


def _ranges(numbers: list[int]) -> str:
    parts: list[str] = []
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        found = [str(number) for _, number in pairs]
        parts += found if len(found) < 3 else [f"{found[0]} to {found[-1]}"]
    return in_words(parts)


def _budgets(run: Run, spent: Usage) -> list[Drawn]:
    """How much of each budget is spent. Resuming a run at its limit grants the budget again."""
    agent = run.configured and run.configured.agent
    found: list[Drawn] = []
    if agent and agent.token_budget:
        limit = run.granted.tokens + agent.token_budget
        text = f"{spent.tokens:,} of {counted(limit, 'token')}"
        found.append({"text": text, "share": min(spent.tokens / limit, 1)})
    if agent and agent.cost_budget:
        most = (run.granted.cost or 0) + agent.cost_budget
        if spent.cost is None:
            found.append({"text": f"an unknown part of {dollars(most)}", "share": None})
        else:
            text = f"{dollars(spent.cost)} of {dollars(most)}"
            found.append({"text": text, "share": min(spent.cost / most, 1)})
    return found


def follow_ups(engine: Engine, state: SessionState, run: str) -> tuple[list[Run], Run | None]:
    """Return a run with its follow-ups, and the run after them, if there is one.

    Follow-ups are the next runs that no cell sent. They have no timeline of their own.
    """
    ids, found = list(state.runs), [state.runs[run]]
    for index in range(ids.index(run) + 1, len(ids)):
        later = state.runs[ids[index]]
        if later.over and not later.steps:
            continue  # withdrawn
        request = engine.ledger.catalog.requests.get(later.request)
        if not (request and request.origin.outside):
            return found, later
        found.append(later)
    return found, None


def draw_queue(state: SessionState, runs: list[Run], own: str | None) -> list[Drawn]:
    """The queued prompts and steering messages to show in a timeline of these runs.

    The timeline's own run and the session's current run are left out: they are drawn as runs.
    """
    ids, found = {run.id for run in runs}, []
    at_head = state.head is not None and state.head.id in ids
    for run in (run for run in state.unfinished.values() if at_head or run.id in ids):
        if not run.steps and run is not state.head and run.id != own:
            found.append((run.id, "prompt", run.prompt))
        found += [(steer.id, steer.kind, steer.text) for steer in run.steers.values()]
    return [{"id": key, "kind": kind, "text": shorten(text, 300)} for key, kind, text in found]
