"""The source side of a move: collects sessions and seals them, on that journal's commit loop."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from .._cluster import wake_ups
from .._cluster.lease_coordinator import LeaseCoordinator
from .._core import events as e
from .._core.catalog import Process, SessionEntry
from .._core.errors import JournalBusy, listing
from .._core.state import Run, SessionState
from .._runtime.engine import Engine
from .._runtime.ledger import Ledger
from .._storage.sharing import WakeUp
from .bundle import effects_related_to, shared_streams


class InFlight(JournalBusy):
    pass


@dataclass(frozen=True)
class Cargo:
    """The sessions to move, with everything that the source journal knows about them."""

    source: str
    counts: dict[str, int]
    """For each session, the sequence number of this move among its moves."""
    unsealed: set[str]
    """The sessions that can still continue in the source journal."""
    entries: dict[str, SessionEntry]
    records: list[e.Record]
    """The records in journal order, which is also the order in which requests are matched."""
    documents: dict[str, list[e.Record]]
    effects: list[e.Record]
    processes: dict[int, Process]
    died: set[int]
    origins: dict[str, e.Origin]
    """For each request, the cell that it now belongs to."""
    left_behind: list[str]
    batches: list[e.BatchConfigured]
    sent_with: dict[str, str]
    answered: set[str]
    agents: set[str]
    for_workers: list[e.RunHandedOver]
    wake_ups: list[WakeUp]


def load(ledger: Ledger, chosen: Iterable[str]) -> Cargo:
    catalog = ledger.catalog
    sessions = _with_relatives(ledger, chosen)
    records = ledger.log.streams(sessions) if sessions else []
    asked = [r.event for r in records if isinstance(r.event, e.RunRequested | e.RequestMade)]
    requests = {event.request for event in asked} | (catalog.requests.keys() & sessions)
    families = {catalog.sessions[session].created.family for session in sessions}
    processes = {epoch: catalog.processes[epoch] for epoch in sorted({r.epoch for r in records})}
    homes = {p.home for p in catalog.processes.values()} if ledger.server else {None}
    left_behind = {r for home in homes for r in ledger.left_behind(home, by_anyone=True)}
    active = [*_active_runs(ledger, sessions)]
    unsealed = {session for session in sessions if session not in catalog.moves.gone}
    runs = {event.run for event in asked}
    return Cargo(
        source=str(ledger.path),
        counts={s: catalog.moves.counts.get(s, 0) + (s in unsealed) for s in sessions},
        unsealed=unsealed,
        entries={session: catalog.sessions[session] for session in sessions},
        records=records,
        documents={stream: ledger.log.streams([stream]) for stream in shared_streams(ledger)},
        effects=effects_related_to(ledger, families, requests),
        processes=processes,
        died={epoch for epoch in processes if ledger.fate(epoch) == "died"},
        origins={request: catalog.requests[request].origin for request in requests},
        left_behind=sorted(left_behind & requests),
        batches=_batches(ledger, sessions),
        sent_with={run: mark for run, mark in catalog.leases.sent_with.items() if run in runs},
        answered={*catalog.answered},
        agents={*catalog.agents},
        for_workers=[_handed_over(ledger, state, run) for state, run in active],
        wake_ups=[
            wake_ups.wake_up(ledger, state, run) for state, run in active if run is state.head
        ],
    )


def _with_relatives(ledger: Ledger, chosen: Iterable[str]) -> list[str]:
    """Return the chosen sessions and all sessions that are related to them.

    Related branches move together, because each must know the others' effects (guarantee 7 in
    docs/guarantees.md).
    """
    catalog, found, wanted = ledger.catalog, set[str](), {*chosen}
    absent = catalog.moves.gone.keys() - catalog.moves.under_way

    def live(sessions: Iterable[str]) -> set[str]:
        return {session for session in sessions if not catalog.sessions[session].archived}

    while new := (catalog.sessions.keys() & wanted) - found - absent:
        found |= new
        for family in {catalog.sessions[session].created.family for session in new}:
            wanted |= live(catalog.families[family])
        for session in new:
            wanted.update(catalog.owners(session), dict(catalog.lineage(session)))
        for record in ledger.log.streams([*new]):
            match event := record.event:
                case e.StepStarted() | e.StepCalled() if event.child:
                    wanted.add(event.child)
                case e.RunRequested():
                    wanted |= live(dict(catalog.requests[event.request].results))
    return [session for session in catalog.sessions if session in found]


def _active_runs(ledger: Ledger, sessions: list[str]) -> Iterator[tuple[SessionState, Run]]:
    """Yield the runs that continue automatically, except children, which follow their owners."""
    entries = [entry for entry in map(ledger.entry, sessions) if not entry.archived]
    unfinished = [entry.id for entry in entries if entry.unfinished]
    ledger.load(unfinished)
    for state in map(ledger.state_of, unfinished):
        for run in state.unfinished.values():
            if not (run.paused or run.ended) and wake_ups.root_of(ledger, state, run)[1] is run:
                yield state, run


def _handed_over(ledger: Ledger, state: SessionState, run: Run) -> e.RunHandedOver:
    batch = ledger.catalog.batches.get(state.id)
    begun_with = run.configured.agent.fingerprint if run.configured else None
    known = batch.fingerprint if batch else begun_with
    fingerprint = None if run.borrowed else ledger.catalog.leases.sent_with.get(run.id, known)
    return e.RunHandedOver(session=state.id, run=run.id, fingerprint=fingerprint)


def _batches(ledger: Ledger, sessions: list[str]) -> list[e.BatchConfigured]:
    found: dict[int, e.BatchConfigured] = {}
    for session in sorted(sessions):
        if config := ledger.catalog.batches.get(session):
            found.setdefault(id(config), replace(config, sessions=[])).sessions.append(session)
    return [*found.values()]


def seal(engine: Engine, counts: Mapping[str, int], to: str, journal: str) -> None:
    """Mark the sessions as moving, so that they cannot continue in this journal.

    After this commit, the server refuses the next intent of any process that has leased one.
    """
    ledger, moves = engine.ledger, engine.ledger.catalog.moves
    # Another `copy` command may already have sealed some of the sessions.
    counts = {s: n for s, n in counts.items() if n > moves.counts.get(s, 0)}
    if not counts:
        return
    _require_idle(engine, counts)
    # A server honours every user's allowed tools, so revoke those that do not count here.
    for session in {r.stream for r in ledger.log.of_types([e.ToolAllowed.TYPE])} & counts.keys():
        state = ledger.state_of(session)
        for tool in state.allowed.keys() - ledger.allowed(state):
            ledger.write(session, e.ToolAllowed(tool=tool, allowed=False))
    ledger.write(e.JOURNAL_STREAM, e.MoveBegun(sessions=counts, to=to, journal=journal))
    engine.scheduler.batches.forget()
    engine.scheduler.wake_all()


def _require_idle(engine: Engine, sessions: Collection[str]) -> None:
    """Raise `InFlight` if any of the sessions has a call in progress.

    A process locks a journal file while it makes calls, so other processes only matter on a server.
    """
    ledger, coordinator = engine.ledger, engine.coordinator
    if isinstance(coordinator, LeaseCoordinator):
        coordinator.liveness.listen()
    busy = {attempt.session for attempt in engine.scheduler.attempts.running.values()}
    for session in sessions:
        if coordinator.is_held_elsewhere(session) and _is_calling(ledger.state_of(session)):
            busy.add(session)
    if names := [ledger.entry(session).name for session in sessions if session in busy]:
        raise InFlight(
            f"A call is in flight in {listing(names)}. Wait for it to end, or pause its run."
        )


def _is_calling(state: SessionState) -> bool:
    steps = [step for run in state.unfinished.values() for step in run.open.values()]
    return any(s and s.status == "running" and not s.child for s in [*steps, state.summary])
