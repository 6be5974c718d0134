"""What the command line reads of a session, and its prompts. Each runs under the journal's lock."""

from dataclasses import asdict
from datetime import UTC, datetime

from ..._api import finding
from ..._core.data import Json, encode
from ..._core.errors import NotFound, listing
from ..._core.matching import Click
from ..._core.state import Line, Run, Step
from ..._features.children import ownership
from ..._features.sessions import prompts, session_commands
from ..._features.sessions.branches import checked_name, checked_prompt, own_name
from ..._features.workflows import workflow_commands
from ..._runtime.agents import registry
from ..._runtime.engine import Engine
from ..._runtime.run_status import has_settled, standing
from . import overview
from .asks import is_in_doubt
from .rows import Drawn


def describe(engine: Engine, line: Line) -> Drawn:
    """The answer of `show --json`, which is public."""
    entry = engine.ledger.entry(line.id)
    parent, owner = entry.created.parent, entry.created.owner
    return {
        "name": entry.name,
        "id": entry.id,
        "parent": _name_of(engine, parent),
        "owner": _name_of(engine, owner),
        "status": overview.status_of(engine, line),
        **asdict(overview.usage_of(engine, line)),
        "allowed": engine.ledger.allowed(line),
        "queued": [{"kind": kind, "text": text} for _, kind, text in session_commands.queued(line)],
        "runs": [_run(engine, line, run) for run in line.runs.values()],
        "steps": [_step(engine, line, step) for step in line.steps],
        "documents": {name: log.as_of(line.seq).value for name, log in line.documents.items()},
    }


def _name_of(engine: Engine, session: str | None) -> str | None:
    entry = engine.ledger.catalog.sessions.get(session or "")
    return entry.name if entry else None


def _run(engine: Engine, line: Line, run: Run) -> Drawn:
    now = standing(engine, line, run)
    return {
        "id": run.id,
        "agent": run.agent,
        "prompt": run.prompt,
        "status": now.status,
        "reason": now.reason,
        "output": run.output,
        **asdict(ownership.usage_of(engine.ledger, line, run)),
    }


def _step(engine: Engine, line: Line, step: Step) -> Drawn:
    def moment(seconds: float | None) -> str | None:
        return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()

    asks = (step.gate and step.status == "waiting") or is_in_doubt(line, step)
    return {
        "step": step.number,
        "run": step.run,
        "kind": step.kind,
        "name": step.name,
        "status": step.status,
        "code": step.code if asks else None,
        "input": step.input,
        "output": step.output,
        "error": step.error,
        "attempts": len(step.attempts),
        "started_at": moment(step.started_at),
        "ended_at": moment(step.ended_at),
        "input_tokens": step.usage.input_tokens if step.usage else None,
        "output_tokens": step.usage.output_tokens if step.usage else None,
        "cost": step.usage.cost if step.usage else None,
        "inherited": step.inherited,
        "decided_by": step.decided_by,
        "child": _name_of(engine, step.children[-1][0] if step.children else None),
    }


def unfinished(engine: Engine) -> list[Drawn]:
    flights = engine.scheduler.attempts.flights
    return [
        {
            "name": engine.ledger.entry(line.id).name,
            "status": standing(engine, line, run).status,
            "from_step": run.steps[0].number if run.steps else len(line.steps) + 1,
            "own": engine.custody.is_own(line, run),
            "at_rest": has_settled(engine, line, run)
            and not any(step.id in flights for step in _open_steps(engine, run)),
        }
        for line, run in overview.unfinished(engine)
    ]


def _open_steps(engine: Engine, run: Run) -> list[Step]:
    runs = [run, *(child.run for child in ownership.descendants(engine.ledger, run))]
    return [step for each in runs for step in each.open.values() if not step.called]


def decided(engine: Engine, line: Line, code: str) -> Drawn:
    _, step = finding.gated(engine.ledger, line, code)
    return {"call": step.call, "step": step.number, **_outlook(engine, line)}


def _outlook(engine: Engine, line: Line) -> Drawn:
    """Whether the session now goes on without more being done."""
    run = line.head
    held = run and run.paused and run.paused.reason
    return {"goes_on": run is None or engine.scheduler.goes_on(line), "held": held}


def steer(engine: Engine, line: Line, text: str) -> Drawn:
    busy = line.head is not None
    first = min(line.head.open if line.head else (), default=len(line.steps) + 1)
    session_commands.steer(
        engine, line, session_commands.Wish("steer", checked_prompt(text), Click())
    )
    return {"from_step": first, "steered": busy, **_outlook(engine, line)}


def signal(engine: Engine, line: Line, name: str, value: Json, request_id: str | None) -> Drawn:
    first = min(line.head.open if line.head else (), default=len(line.steps) + 1)
    text = encode([checked_name(name, "A signal's name"), value])
    request_id = None if request_id is None else checked_name(request_id, "The request id")
    workflow_commands.signal(
        engine, line, session_commands.Wish("signal", text, Click(), request_id)
    )
    return {"from_step": first, **_outlook(engine, line)}


def send(engine: Engine, name: str, text: str, agent: str | None) -> Drawn:
    catalog, name = engine.ledger.catalog, checked_name(name, "A session's name")
    name = own if (own := own_name(engine, name)) in catalog.names else name
    text = checked_prompt(text)
    known = {*catalog.agents, *(agent.name for agent in registry.agents())}
    line = engine.ledger.line(catalog.names[name].id) if name in catalog.names else None
    if agent is None and line and line.runs:
        session_commands.require_agent(line)
        agent = next(reversed(line.runs.values())).agent
    if agent is None and name not in known:
        raise NotFound(
            f"There is no session named {name!r}. Nothing was written. To start one, name its "
            f"agent with --agent. The sessions are: {listing(catalog.names)}."
        )
    agent = checked_name(agent or name, "An agent's name")
    if known and agent not in known and not engine.ledger.server:  # a worker may have it
        raise NotFound(
            f"No agent named {agent!r} is defined, or has used this journal. Nothing was written. "
            f"The agents are: {listing(sorted(known))}."
        )
    first = len(line.steps) + 1 if line else 1
    line, _ = prompts.enqueue(engine, name, agent, text)
    return {"from_step": first, **_outlook(engine, line)}
