"""Describes sessions for the command line, and sends its prompts, steering messages and signals.

Call `steer`, `signal` and `send` through `loop.call`, and the others through `loop.read`.
"""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import TypedDict

from ..._api import finding
from ..._core.data import Json, encode
from ..._core.errors import NotFound, listing
from ..._core.matching import Click
from ..._core.state import Run, SessionState, Step
from ..._display import models
from ..._features.children import ownership
from ..._features.sessions import prompts, session_commands
from ..._features.sessions.branches import checked_name, checked_prompt, own_name
from ..._features.workflows import workflow_commands
from ..._runtime.agents import registry
from ..._runtime.engine import Engine
from ..._runtime.run_status import has_settled, standing
from . import overview
from .asks import is_in_doubt


class Unfinished(TypedDict):
    """A session that has an unfinished run."""

    name: str
    status: models.RunStatus
    from_step: int
    own: bool
    at_rest: bool


class Outlook(TypedDict):
    goes_on: bool
    """Whether the session will continue by itself."""
    held: str | None
    """The reason, if its run is paused."""


class Decided(Outlook):
    call: str
    step: int


class Sent(Outlook):
    from_step: int


class Steered(Sent):
    steered: bool
    """Whether a run was under way."""


class Loaded(TypedDict):
    name: str
    status: str
    steps: int


def describe(engine: Engine, state: SessionState) -> dict[str, Json]:
    """The output of `show --json`. Its format is public."""
    entry = engine.ledger.entry(state.id)
    parent, owner = entry.created.parent, entry.created.owner
    return {
        "name": entry.name,
        "id": entry.id,
        "parent": _name_of(engine, parent),
        "owner": _name_of(engine, owner),
        "status": overview.status_of(engine, state),
        **asdict(overview.usage_of(engine, state)),
        "allowed": engine.ledger.allowed(state),
        "queued": [
            {"kind": kind, "text": text} for _, kind, text in session_commands.queued(state)
        ],
        "runs": [_run(engine, state, run) for run in state.runs.values()],
        "steps": [_step(engine, state, step) for step in state.steps],
        "documents": {name: log.as_of(state.seq).value for name, log in state.documents.items()},
    }


def _name_of(engine: Engine, session: str | None) -> str | None:
    entry = engine.ledger.catalog.sessions.get(session or "")
    return entry.name if entry else None


def _run(engine: Engine, state: SessionState, run: Run) -> dict[str, Json]:
    now = standing(engine, state, run)
    return {
        "id": run.id,
        "agent": run.agent,
        "prompt": run.prompt,
        "status": now.status,
        "reason": now.reason,
        "output": run.output,
        **asdict(ownership.usage_of(engine.ledger, state, run)),
    }


def _step(engine: Engine, state: SessionState, step: Step) -> dict[str, Json]:
    def moment(seconds: float | None) -> str | None:
        return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()

    asks = (step.gate and step.status == "waiting") or is_in_doubt(state, step)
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


def unfinished(engine: Engine) -> list[Unfinished]:
    running = engine.scheduler.attempts.running
    return [
        {
            "name": engine.ledger.entry(state.id).name,
            "status": standing(engine, state, run).status,
            "from_step": run.steps[0].number if run.steps else len(state.steps) + 1,
            "own": engine.coordinator.is_own(state, run),
            "at_rest": has_settled(engine, state, run)
            and not any(step.id in running for step in _open_steps(engine, run)),
        }
        for state, run in overview.unfinished(engine)
    ]


def _open_steps(engine: Engine, run: Run) -> list[Step]:
    runs = [run, *(child.run for child in ownership.descendants(engine.ledger, run))]
    return [step for each in runs for step in each.open.values() if not step.called]


def decided(engine: Engine, state: SessionState, code: str) -> Decided:
    _, step = finding.gated(engine.ledger, state, code)
    return {"call": step.call, "step": step.number, **_outlook(engine, state)}


def _outlook(engine: Engine, state: SessionState) -> Outlook:
    run = state.head
    pause_reason = run.paused.reason if run and run.paused else None
    return {"goes_on": run is None or engine.scheduler.is_continuing(state), "held": pause_reason}


def steer(engine: Engine, state: SessionState, text: str) -> Steered:
    busy = state.head is not None
    first = min(state.head.open if state.head else (), default=len(state.steps) + 1)
    session_commands.steer(
        engine, state, session_commands.SessionCommand("steer", checked_prompt(text), Click())
    )
    return {"from_step": first, "steered": busy, **_outlook(engine, state)}


def signal(
    engine: Engine, state: SessionState, name: str, value: Json, request_id: str | None
) -> Sent:
    first = min(state.head.open if state.head else (), default=len(state.steps) + 1)
    text = encode([checked_name(name, "A signal's name"), value])
    request_id = None if request_id is None else checked_name(request_id, "The request id")
    workflow_commands.signal(
        engine, state, session_commands.SessionCommand("signal", text, Click(), request_id)
    )
    return {"from_step": first, **_outlook(engine, state)}


def send(engine: Engine, name: str, text: str, agent: str | None) -> Sent:
    catalog = engine.ledger.catalog
    name = checked_name(name, "A session's name")
    name = own if (own := own_name(engine, name)) in catalog.names else name
    text = checked_prompt(text)
    known = {*catalog.agents, *(agent.name for agent in registry.agents())}
    state = engine.ledger.state_of(catalog.names[name].id) if name in catalog.names else None
    if agent is None and state and state.runs:
        session_commands.require_agent(state)
        agent = next(reversed(state.runs.values())).agent
    if agent is None and name not in known:
        raise NotFound(
            f"There is no session named {name!r}. Nothing was written. To start one, name its "
            f"agent with --agent. The sessions are: {listing(catalog.names)}."
        )
    agent = checked_name(agent or name, "An agent's name")
    if known and agent not in known and not engine.ledger.server:  # a worker may define it
        raise NotFound(
            f"No agent named {agent!r} is defined, or has used this journal. Nothing was written. "
            f"The agents are: {listing(sorted(known))}."
        )
    first = len(state.steps) + 1 if state else 1
    state, _ = prompts.enqueue(engine, name, agent, text)
    return {"from_step": first, **_outlook(engine, state)}
