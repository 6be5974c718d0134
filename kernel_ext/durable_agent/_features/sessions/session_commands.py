"""Steering, resetting and compacting: what people say to a session other than a prompt.

Each happens once, however often its cell is run.
"""

from dataclasses import dataclass
from typing import Literal

from ..._core import agent_loop, compaction
from ..._core import events as e
from ..._core.data import digest
from ..._core.errors import InvalidInput, NotFound
from ..._core.matching import Asker, Click
from ..._core.state import Line, Run
from ..._runtime import commands
from ..._runtime.engine import Engine
from . import branches, prompts


@dataclass(frozen=True)
class Wish:
    kind: Literal["steer", "reset", "compact", "signal"]
    text: str
    asker: Asker
    request_id: str | None = None


def steer(engine: Engine, line: Line, wish: Wish) -> Run:
    """If no run is there to hear it, it becomes a prompt, so it cannot come just too late."""
    if (made := stored(engine, line, wish)) and made.run in line.runs:
        return line.runs[made.run]
    run = line.head
    if run:
        engine.ledger.write(
            line.id, e.RunSteered(run=run.id, id=branches.new_id(), kind="steer", text=wish.text)
        )
        engine.scheduler.wake(line.id)
    else:
        name = engine.ledger.entry(line.id).name
        _, run = prompts.enqueue(engine, name, _latest(line).agent, wish.text)
    record(engine, line, wish, run=run.id)
    return run


def reset(engine: Engine, line: Line, wish: Wish) -> None:
    if stored(engine, line, wish):
        return
    key = branches.new_id()
    if run := line.head:
        engine.ledger.write(line.id, e.RunSteered(run=run.id, id=key, kind="reset", text=wish.text))
    else:
        for event in agent_loop.said(len(line.steps) + 1, "reset", key, wish.text, None):
            engine.ledger.write(line.id, event)
    engine.scheduler.wake(line.id)
    record(engine, line, wish)


def compact(engine: Engine, line: Line, wish: Wish) -> int | None:
    """Returns the number of the summary's step, if there is anything to summarise."""
    made = stored(engine, line, wish)
    if made and (made.summary is None or line.step(made.summary).status == "done"):
        return made.summary
    run = _latest(line)
    agent = engine.scheduler.agent_of(line, run)
    if agent is None:
        raise NotFound(
            f"A summary needs the model of the agent {run.agent!r}, which is not defined here. "
            "Nothing was written. Run the code that defines it."
        )
    summary = line.summary
    if summary and summary.id not in engine.scheduler.attempts.flights:
        # It may be waiting for a run that is not going on.
        error = "Another summary was asked for in its place."
        engine.ledger.write(
            line.id, e.StepEnded(step=summary.number, status="cancelled", error=error)
        )
    if line.summary is None:
        transcript = engine.ledger.transcript(line)
        if planned := compaction.on_demand(line, agent._definition().spec, transcript):
            engine.ledger.write(line.id, planned)
    number = line.summary.number if line.summary else None
    record(engine, line, wish, summary=number)
    engine.scheduler.summarise(line.id)
    return number


def withdraw(engine: Engine, line: Line, item: str) -> None:
    """`item` is the id of a queued run, or of a steer or reset. A second time does nothing."""
    run = line.runs.get(item)
    if run and not run.steps:
        commands.cancel(engine, line, run, "It was withdrawn before its turn.")
    elif run or any(step.key == item for step in reversed(line.steps)):
        raise InvalidInput(
            "It has been taken up already, so it cannot be withdrawn. Nothing was changed. "
            "Steer or cancel the run."
        )
    for run in line.unfinished.values():
        if item in run.steers:
            engine.ledger.write(line.id, e.SteerWithdrawn(run=run.id, id=item))


def queued(line: Line) -> list[tuple[str, str, str]]:
    """The id, the kind and the text of all that waits its turn, in order."""
    found: list[tuple[str, str, str]] = []
    for run in line.unfinished.values():
        found += [] if run.steps else [(run.id, "prompt", run.prompt)]
        found += [(steer.id, steer.kind, steer.text) for steer in run.steers.values()]
    return found


def require_agent(line: Line) -> None:
    if line.latest and line.latest.flow:
        raise InvalidInput(
            f"The session is running the workflow {line.latest.agent!r}, which has no model to "
            "hear that. Nothing was written. A workflow takes signals: session.signal(name, value)."
        )


def _latest(line: Line) -> Run:
    if line.latest is None:
        raise NotFound("The session has had no run, so it has no agent. Send it a prompt.")
    return line.latest


def stored(engine: Engine, line: Line, wish: Wish) -> e.RequestMade | None:
    commands.require_live(engine, line)
    if wish.kind != "signal":
        require_agent(line)
    prompts.open_claims(engine, wish.asker)
    requests, wanted = engine.ledger.catalog.requests, digest(wish.text)
    alike = [
        m for m in line.asked.values() if (m.kind, m.request_id) == (wish.kind, wish.request_id)
    ]
    if wish.request_id is None:
        same = [requests[made.request] for made in alike if made.digest == wanted]
        request = engine.claims.pick(wish.asker, [r for r in same if not r.origin.outside])
    elif alike and alike[-1].digest != wanted:
        raise InvalidInput(
            f"request_id {wish.request_id!r} already names another {wish.kind} of this session. "
            "Nothing was written. Give this one an id of its own."
        )
    else:
        request = requests[alike[-1].request] if alike else None
    if request:
        prompts.claim(engine, wish.asker, request)
    return line.asked[request.id] if request else None


def record(
    engine: Engine, line: Line, wish: Wish, run: str | None = None, summary: int | None = None
) -> None:
    made = e.RequestMade(
        request=branches.new_id(),
        kind=wish.kind,
        digest=digest(wish.text),
        origin=e.Origin(outside=True) if isinstance(wish.asker, Click) else wish.asker.origin,
        request_id=wish.request_id,
        run=run,
        summary=summary,
    )
    engine.ledger.write(line.id, made)
    engine.claims.taken[made.request] = wish.asker
