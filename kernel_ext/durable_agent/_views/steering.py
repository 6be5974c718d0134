"""What the command line reads of a session, and its prompts. Each runs under the journal's lock."""

from dataclasses import asdict
from datetime import UTC, datetime

from .._core.errors import NotFound, listing
from .._core.state import Line, Run, Step
from .._runtime import prompts
from .._runtime.agents import registry
from .._runtime.engine import Engine
from .._runtime.lines import checked_name, checked_prompt
from .._runtime.standing import has_settled, standing
from . import overview
from .rows import Drawn


def export(engine: Engine, line: Line) -> Drawn:
    """The answer of `show --json`, which is public."""
    entry = engine.ledger.entry(line.id)
    parent = entry.created.parent
    return {
        "name": entry.name,
        "id": entry.id,
        "parent": engine.ledger.entry(parent).name if parent else None,
        "status": overview.status_of(engine, line),
        **asdict(line.usage),
        "runs": [_run(engine, line, run) for run in line.runs.values()],
        "steps": [_step(step) for step in line.steps],
        "documents": {name: log.as_of(line.seq).value for name, log in line.documents.items()},
    }


def _run(engine: Engine, line: Line, run: Run) -> Drawn:
    now = standing(engine, line, run)
    return {
        "id": run.id,
        "agent": run.agent,
        "prompt": run.prompt,
        "status": now.status,
        "reason": now.reason,
        "output": run.ended.output if run.ended else None,
    }


def _step(step: Step) -> Drawn:
    def moment(seconds: float | None) -> str | None:
        return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()

    return {
        "step": step.number,
        "run": step.run,
        "kind": step.kind,
        "name": step.name,
        "status": step.status,
        "code": step.code if step.status == "waiting" else None,
        "input": step.input,
        "output": step.output,
        "error": step.error,
        "attempts": len(step.attempts),
        "started_at": moment(step.started_at),
        "ended_at": moment(step.ended_at),
        "input_tokens": step.usage.input_tokens if step.usage else None,
        "output_tokens": step.usage.output_tokens if step.usage else None,
        "inherited": step.inherited,
    }


def unfinished(engine: Engine) -> list[Drawn]:
    flights = engine.scheduler.attempts.flights
    return [
        {
            "name": engine.ledger.entry(line.id).name,
            "status": standing(engine, line, run).status,
            "from_step": run.steps[0].number if run.steps else len(line.steps) + 1,
            "at_rest": has_settled(engine, line, run)
            and not any(step.id in flights for step in run.open.values()),
        }
        for line, run in overview.unfinished(engine)
    ]


def decided(engine: Engine, line: Line, code: str) -> Drawn:
    step = line.step(int(code.partition("-")[0]))
    return {"call": step.call, "step": step.number, **_outlook(engine, line)}


def _outlook(engine: Engine, line: Line) -> Drawn:
    """Whether the session now goes on without more being done."""
    run = line.head
    held = run and run.paused and run.paused.reason
    return {"goes_on": run is None or line.id in engine.scheduler.driven, "held": held}


def send(engine: Engine, name: str, text: str, agent: str | None) -> Drawn:
    catalog, name = engine.ledger.catalog, checked_name(name, "A session's name")
    text = checked_prompt(text)
    known = {*catalog.agents, *(defined.agent.name for defined in registry.all())}
    line = engine.ledger.line(catalog.names[name].id) if name in catalog.names else None
    if agent is None and line and line.runs:
        agent = next(reversed(line.runs.values())).agent
    if agent is None and name not in known:
        raise NotFound(
            f"There is no session named {name!r}. Nothing was written. To start one, name its "
            f"agent with --agent. The sessions are: {listing(catalog.names)}."
        )
    agent = checked_name(agent or name, "An agent's name")
    if known and agent not in known:
        raise NotFound(
            f"No agent named {agent!r} is defined, or has used this journal. Nothing was written. "
            f"The agents are: {listing(sorted(known))}."
        )
    first = len(line.steps) + 1 if line else 1
    line, _ = prompts.enqueue(engine, name, agent, text)
    return {"from_step": first, **_outlook(engine, line)}
