"""What `map` does, given the items that the journal already has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .._core import events as e
from .._core.catalog import Request
from .._core.data import Json, shorten
from .._core.errors import AgentChanged, InvalidInput
from .._core.matching import Asker, Cell, Click
from .._core.state import Line, Run
from . import commands, lines
from .agents import AgentSource
from .delegation import request_digest
from .engine import Engine
from .prompts import open_claims

OnChange = Literal["rerun", "keep"] | None
Place = tuple[str, str]


class Item(NamedTuple):
    request_id: str
    label: str | None
    """For its session's name."""
    text: str
    attached: Sequence[dict[str, Json]] = ()
    problem: str | None = None
    """Why it cannot be run."""


@dataclass(frozen=True)
class Order:
    agent: AgentSource
    name: str
    prefix: str
    """Of its items' request ids."""
    items: Sequence[Item]
    concurrency: int
    cost_budget: float | None
    on_change: OnChange
    asker: Asker
    execution: int


def _request(engine: Engine, order: Order, item: Item) -> Request | None:
    return engine.ledger.catalog.named.get((f"agent:{order.agent.name}", item.request_id))


def survey(engine: Engine, order: Order, items: Sequence[Item]) -> None:
    """Reads stored items a part at a time, so that a large batch is never in memory whole."""
    requests = filter(None, (_request(engine, order, item) for item in items))
    places = (place for request in requests for place in engine.ledger.catalog.visible(request))
    engine.scheduler.batches.results(session for session, _ in places)


def submit(engine: Engine, order: Order) -> list[Place]:
    open_claims(engine, order.asker)
    fingerprint = order.agent._definition().spec.fingerprint
    stored = [_stored(engine, order, item, fingerprint) for item in order.items]
    stale = sum(is_stale for _, is_stale in stored)
    if stale and order.on_change is None:
        raise AgentChanged(
            f"The {order.agent._kind} {order.agent.name!r} has changed since it worked on "
            f'{stale:,} of these {len(stored):,} items. Nothing was run. Pass on_change="rerun" '
            'to do those again, or on_change="keep" to keep them. Or change it back.'
        )
    reruns = order.on_change == "rerun"
    setting_up = isinstance(order.asker, Cell) and order.asker.setting_up
    if setting_up and any(place is None or (is_stale and reruns) for place, is_stale in stored):
        raise InvalidInput(
            "A set-up cell asked for new items of a batch, and no new run starts during set-up. "
            "Nothing was sent. Move map() to a cell of its own."
        )
    places = []
    for item, (place, is_stale) in zip(order.items, stored, strict=True):
        if place and is_stale and reruns and engine.ledger.entry(place[0]).unfinished:
            commands.cancel(engine, *engine.locate(*place), "It was begun again after a change.")
        places.append(place if place and not (is_stale and reruns) else _new(engine, order, item))
        if not isinstance(order.asker, Click) and (request := _request(engine, order, item)):
            engine.claims.taken[request.id] = order.asker
    _set_aside(engine, order)
    _configure(engine, order, places, fingerprint)
    for line, run in unfinished(engine, places):
        engine.scheduler.bind(line.id, run.id, order.agent, order.execution)
        if run.paused and run.paused.cause in ("stop", "edit", "diverged") and not setting_up:
            commands.resume(engine, line, run)
        engine.scheduler.drive(line.id, run)
    return places


def _stored(engine: Engine, order: Order, item: Item, now: str) -> tuple[Place | None, bool]:
    """With whether it is stale. The agent may have been changed back to one that has answered."""
    request = _request(engine, order, item)
    places = engine.ledger.catalog.visible(request) if request else []
    if not places:
        return None, False
    engine.ledger.catalog.require_here(places[-1][0])
    results = engine.scheduler.batches.results(session for session, _ in places)
    for place, result in reversed([*zip(places, results, strict=True)]):
        if (result.status, result.fingerprint) == ("done", now):
            return place, False
    return places[-1], results[-1].fingerprint not in (None, now)


def _new(engine: Engine, order: Order, item: Item) -> Place:
    name = f"{order.name}/{shorten(item.label or '', 60)}"
    if item.label is None or name in engine.ledger.catalog.names:
        name = lines.free_name(engine, name + "-" * (item.label is not None))
    line, run = lines.create(engine, name, for_run=True), lines.new_id()
    request = _request(engine, order, item)
    requested = e.RunRequested(
        run=run,
        request=request.id if request and engine.ledger.catalog.visible(request) else run,
        agent=order.agent.name,
        prompt=item.text,
        digest=request_digest(order.agent._kind, item.text, item.attached),
        alone=True,
        request_id=item.request_id,
        origin=order.asker.origin,
        workflow=order.agent._kind == "workflow",
    )
    engine.ledger.write(line.id, requested)
    if item.attached:
        engine.ledger.write(line.id, e.RunAttached(run=run, items=[*item.attached]))
    if item.problem:
        engine.ledger.write(line.id, e.RunEnded(run=run, status="failed", reason=item.problem))
    return line.id, run


def _set_aside(engine: Engine, order: Order) -> None:
    """Items that a cell no longer asks for are not paid for."""
    asker, reason = order.asker, "Its batch no longer has this item. Put it back, or resume it."
    if not isinstance(asker, Cell) or asker.in_order or asker.setting_up:
        return
    for (owner, request_id), request in engine.ledger.catalog.named.items():
        ours = owner == f"agent:{order.agent.name}" and request_id.startswith(order.prefix)
        dropped = ours and engine.claims.is_own(request, asker)
        for line, run in unfinished(engine, request.results) if dropped else ():
            if not (run.ended or run.paused):
                engine.ledger.write(line.id, e.RunPaused(run=run.id, cause="edit", reason=reason))
                engine.scheduler.wake(line.id)


def _configure(engine: Engine, order: Order, places: Sequence[Place], fingerprint: str) -> None:
    config = e.BatchConfigured(
        name=order.name,
        fingerprint=fingerprint,
        concurrency=order.concurrency,
        cost_budget=order.cost_budget,
        sessions=sorted(session for session, _ in places),
    )
    known = engine.ledger.catalog.batches
    if not unfinished(engine, places):
        return
    current = known.get(config.sessions[0])
    if current != config or any(known.get(session) is not current for session in config.sessions):
        engine.ledger.write(e.JOURNAL_STREAM, config)
    engine.scheduler.batches.regroup(known[config.sessions[0]])


def unfinished(engine: Engine, places: Sequence[Place]) -> list[tuple[Line, Run]]:
    entries = ((engine.ledger.catalog.sessions.get(session), run) for session, run in places)
    live = ((entry, run) for entry, run in entries if entry and not entry.archived)
    return [engine.locate(entry.id, run) for entry, run in live if run in entry.unfinished]


def retry_failed(engine: Engine, order: Order, places: Sequence[Place]) -> list[Place]:
    """One that was rolled back begins again in a new session. Any other goes on."""
    for session, _ in places:
        engine.ledger.catalog.require_here(session)
    results = engine.scheduler.batches.results(session for session, _ in places)
    fingerprint, after = order.agent._definition().spec.fingerprint, []
    for item, place, result in zip(order.items, places, results, strict=True):
        failed = result.status == "failed" and not item.problem
        if failed and engine.ledger.entry(place[0]).unfinished:
            engine.scheduler.bind(*place, order.agent, order.execution)
            commands.resume(engine, *engine.locate(*place))
        elif failed:
            place = _new(engine, order, item)
            engine.scheduler.bind(*place, order.agent, order.execution)
            engine.scheduler.drive(place[0], engine.locate(*place)[1])
        after.append(place)
    _configure(engine, order, after, fingerprint)
    return after
