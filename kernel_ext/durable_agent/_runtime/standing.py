"""Where a run stands: its events, and what only this process can know."""

import time
from dataclasses import dataclass

from .._core.errors import InvalidInput
from .._core.state import Line, Run, RunStatus
from . import children
from .calls import SILENCE
from .engine import Engine


@dataclass(frozen=True, slots=True)
class Standing:
    status: RunStatus
    reason: str | None = None
    obstacle: str | None = None
    """The part of the reason that is not a gate."""


def standing(engine: Engine, line: Line, run: Run) -> Standing:
    if run.ended:
        return Standing(run.ended.status, run.ended.reason)
    if run.paused:
        return Standing("paused", run.paused.reason)
    for owner in children.owners(engine.ledger, line):
        if owner.run.paused or owner.run.ended:
            name = engine.ledger.entry(owner.line.id).name
            return Standing("paused", f"It works for {name!r}, which is {owner.run.status}.")
    if (outage := engine.loop.outage) and line.id in engine.scheduler.driven:
        return Standing("paused", f"{outage} The run goes on by itself once that is put right.")
    if line.head is not None and line.head is not run:
        ahead = standing(engine, line, line.head).status
        return Standing("queued", f"An earlier run of this session comes first; it is {ahead}.")
    reasons = [
        f"Step {step.number}, {step.call}, waits for approval (code {step.code})."
        + (f" {step.gate.warning}" if step.gate and step.gate.warning else "")
        for step in run.pending
    ]
    obstacles = [*filter(None, [_obstacle(engine, line, run)])]
    reasons += obstacles
    for child in children.children(engine.ledger, run):
        now, where = (
            standing(engine, child.line, child.run),
            f"In the subagent {child.run.agent!r}:",
        )
        if now.status == "paused":
            return Standing("paused", f"{where} {now.reason}")
        if now.status == "waiting" and not obstacles:
            reasons.append(f"{where} {now.reason}")
            obstacles += [f"{where} {now.obstacle}"] if now.obstacle else []
    if reasons:
        return Standing("waiting", " ".join(reasons), " ".join(obstacles) or None)
    return Standing(run.status, _delay(engine, line, run))


def _obstacle(engine: Engine, line: Line, run: Run) -> str | None:
    scheduler = engine.scheduler
    if scheduler.runs(line.id):
        return scheduler.lacking.get(line.id)
    at_gate = children.pending(engine.ledger, line, run)
    return missing_code(engine, line, run) or (
        None if at_gate else "This process is not running it. resume() goes on with it."
    )


def missing_code(engine: Engine, line: Line, run: Run) -> str | None:
    """What a run from an earlier process needs before it can go on by itself."""
    source = engine.scheduler.agent_of(line, run)
    if source is None:
        return f"The agent {run.agent!r} is not defined here yet."
    try:
        agent = source._definition()
    except InvalidInput as error:
        return str(error)
    for step in run.open.values():
        if step.kind == "tool" and not step.problem and step.name not in agent.tools:
            return f"The agent {run.agent!r} has no tool {step.name!r} yet."
    if names := agent.missing_globals():
        return f"Its tools use {', '.join(names)}, which must be defined first."
    return None


def _delay(engine: Engine, line: Line, run: Run) -> str | None:
    for step in run.open.values():
        flight = engine.scheduler.attempts.flights.get(step.id)
        if flight and flight.silent:
            return f"Step {step.number} has been silent for over {SILENCE:g} s. cancel() ends it."
        if step.kind == "model" and step.status == "planned" and line.summary:
            return f"The context is full, so it waits for the summary, step {line.summary.number}."
        if step.status == "planned" and step.failure and not step.failure.cut_off:
            left = max((step.failure.retry_at or 0) - time.time(), 0)
            return f"Step {step.number} will be tried again in {left:.0f} s. {step.failure.error}"
    return None


def has_settled(engine: Engine, line: Line, run: Run) -> bool:
    """Whether the run has ended, or cannot end without a person."""
    if run.ended or run.paused or engine.loop.outage:
        return True
    if line.head is not None and line.head is not run:
        return has_settled(engine, line, line.head)
    if engine.scheduler.verdicts.outstanding(line.id):
        return False
    if any(owner.run.paused or owner.run.ended for owner in children.owners(engine.ledger, line)):
        return True
    for child in children.children(engine.ledger, run):
        if not child.run.ended and has_settled(engine, child.line, child.run):
            return True
    return bool(run.pending or _obstacle(engine, line, run))
