"""The journal's index: a fold of the few kinds of event that matter beyond one session.

Opening a journal reads these alone. A session's steps are read when it is needed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from . import events as e
from .actions import Fate
from .errors import InvalidInput
from .leases import Leases
from .moves import Moves

CATALOG_EVENTS: tuple[type[e.Event], ...] = (
    e.ProcessStarted,
    e.ProcessExited,
    e.RequestTaken,
    e.AddressAnswered,
    e.CrashFired,
    e.CrashesForgotten,
    e.JournalPurged,
    e.BatchConfigured,
    e.SessionCreated,
    e.SessionRenamed,
    e.SessionArchived,
    e.RequestMade,
    e.RunRequested,
    e.RunRedone,
    e.RunPaused,
    e.RunEnded,
    e.RollbackBegun,
    e.RunHandedOver,
    e.HoldsTaken,
    e.HoldsReleased,
    e.ProcessLost,
    e.MoveBegun,
    e.MoveArrived,
    e.MoveEnded,
)


@dataclass(slots=True)
class SessionEntry:
    id: str
    name: str
    created: e.SessionCreated
    old_line_of: str | None = None
    archived: bool = False
    unfinished: set[str] = field(default_factory=set)
    """Ids of runs."""
    callers: dict[str, str] | None = None
    """For those of them that a step waits for, that step's session."""


@dataclass(slots=True)
class Request:
    """Something asked for once, however often its cell is run: a prompt or a fork."""

    id: str
    digest: str
    origin: e.Origin
    request_id: str | None
    results: list[tuple[str, str]] = field(default_factory=list)
    """The session and the run, for each time that it was carried out."""
    home: str | None = None
    """In a shared journal, the notebook or the script that made it."""


@dataclass(slots=True)
class Process:
    started: e.ProcessStarted
    exited: e.ProcessExited | None = None
    requests: set[str] = field(default_factory=set)
    prompted: bool = False
    lost: bool = False
    brought: Sequence[str] = ()
    """Requests that a script had left behind in another journal."""

    @property
    def home(self) -> str | None:
        return self.started.presence.home if self.started.presence else None


@dataclass(slots=True)
class Catalog:
    sessions: dict[str, SessionEntry] = field(default_factory=dict)
    names: dict[str, SessionEntry] = field(default_factory=dict)
    """Sessions that are not archived."""
    old_lines: dict[str, SessionEntry] = field(default_factory=dict)
    """By id, the most recently left last."""
    families: dict[str, list[str]] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    """For each prefix of made-up names, where to start looking for a free number."""
    requests: dict[str, Request] = field(default_factory=dict)
    alike: dict[tuple[str, str], list[Request]] = field(default_factory=dict)
    """Forks, and prompts with a session of their own, by their owner and digest."""
    named: dict[tuple[str, str], Request] = field(default_factory=dict)
    """By owner and `request_id`. The owner is `agent:NAME` or `fork:SESSION`."""
    prompted: dict[tuple[str, str], list[tuple[str, str]]] = field(default_factory=dict)
    """By family and the digest of a prompt, the sessions and runs of conversations that had it."""
    lacks_relatives: bool = False
    """Related lines may have been purged, or left behind by an import or a move."""
    processes: dict[int, Process] = field(default_factory=dict)
    answered: set[str] = field(default_factory=set)
    agents: set[str] = field(default_factory=set)
    batches: dict[str, e.BatchConfigured] = field(default_factory=dict)
    """By the session of an item."""
    crashes: dict[int, e.CrashFired] = field(default_factory=dict)
    """By the process that each one killed."""
    leases: Leases = field(default_factory=Leases)
    moves: Moves = field(default_factory=Moves)

    def apply(self, record: e.Record) -> None:
        match event := record.event:
            case e.ProcessStarted():
                self.processes[record.epoch] = Process(event)
                self.lacks_relatives |= event.pid == 0  # an import, a move or a salvage
            case e.ProcessExited():
                self.processes[record.epoch].exited = event
                self.leases.apply(record)
            case e.ProcessLost():
                self.processes[event.process].lost = True
                self.leases.apply(record)
            case e.RunHandedOver() | e.HoldsTaken() | e.HoldsReleased():
                self.leases.apply(record)
            case e.MoveBegun() | e.MoveEnded():
                self.moves.apply(event)
                self.leases.apply(record)
            case e.MoveArrived():
                self.moves.apply(event)
                self.leases.apply(record)
                self.processes[record.epoch].brought = event.left_behind
            case e.RequestTaken() if event.request in self.requests:
                request = self.requests[event.request]
                request.origin = event.origin
                self._note(record, request)
            case e.CrashFired():
                self.crashes[record.epoch] = event
            case e.CrashesForgotten():
                self.crashes.clear()
            case e.JournalPurged():
                self.lacks_relatives = True
            case e.AddressAnswered():
                self.answered.add(event.address)
            case e.SessionCreated():
                self._create(record, event)
            case e.SessionRenamed():
                entry = self._unlist(record.stream)
                entry.name, entry.old_line_of = event.name, event.old_line_of
                self.names[entry.name] = entry
                if entry.old_line_of:
                    self.old_lines[entry.id] = entry
            case e.SessionArchived():
                self._unlist(record.stream).archived = True
            case e.RunRequested():
                self.agents.update([] if event.workflow else [event.agent])
                new = Request(event.request, event.digest, event.origin, event.request_id)
                self._request(record, f"agent:{event.agent}", new, event.run, alike=event.alone)
                self._open(record.stream, event.run, event.owner)
                if not (event.alone or event.owner):
                    self._note_prompt(record.stream, event.run, event.digest)
            case e.RunRedone() if event.from_step and event.request in self.requests:
                request = self.requests[event.request]
                request.results.append((record.stream, event.run))
                self._note(record, request)
                self._note_prompt(record.stream, event.run, request.digest)
                self._open(record.stream, event.run, None)
            case e.RollbackBegun():
                self._open(record.stream, event.run, event.owner)
            case e.BatchConfigured():
                self.batches |= dict.fromkeys(event.sessions, event)
            case e.RequestMade():
                new = Request(event.request, event.digest, event.origin, None)
                self._request(record, event.kind, new, event.run or "", alike=False)
            case e.RunPaused():
                self.sessions[record.stream].unfinished.add(event.run)
            case e.RunEnded() if not event.resumable:
                entry = self.sessions[record.stream]
                entry.unfinished.discard(event.run)
                if entry.callers:
                    entry.callers.pop(event.run, None)

    def _note_prompt(self, session: str, run: str, digest: str) -> None:
        family = self.sessions[session].created.family
        self.prompted.setdefault((family, digest), []).append((session, run))

    def _open(self, session: str, run: str, owner: tuple[str, int] | None) -> None:
        entry = self.sessions[session]
        entry.unfinished.add(run)
        if owner and owner[0] != entry.created.owner:
            entry.callers = (entry.callers or {}) | {run: owner[0]}

    def _create(self, record: e.Record, event: e.SessionCreated) -> None:
        entry = SessionEntry(record.stream, event.name, event)
        self.sessions[entry.id] = self.names[entry.name] = entry
        self.families.setdefault(event.family, []).append(entry.id)
        if event.key and event.origin:
            request = Request(entry.id, event.key, event.origin, event.request_id)
            self._request(record, f"fork:{event.parent}", request, "", alike=True)

    def _unlist(self, session: str) -> SessionEntry:
        entry = self.sessions[session]
        if self.names.get(entry.name) is entry:
            del self.names[entry.name]
        self.old_lines.pop(session, None)
        return entry

    def _request(
        self, record: e.Record, owner: str, new: Request, run: str, *, alike: bool
    ) -> None:
        new.home = self.processes[record.epoch].home
        request = self.requests.setdefault(new.id, new)
        request.origin = new.origin
        request.results.append((record.stream, run))
        if new.request_id is not None:
            self.named[owner, new.request_id] = request
        elif alike and request is new:
            self.alike.setdefault((owner, new.digest), []).append(request)
        self._note(record, request)

    def _note(self, record: e.Record, request: Request) -> None:
        process = self.processes[record.epoch]
        process.requests.add(request.id)
        if process.started.pid:  # one that stands in for another journal's is no script of this
            process.prompted |= request.id not in self.sessions and not request.origin.outside

    def whereabouts(self, session: str) -> str | None:
        """Where a session has gone, in words. None unless it has been moved."""
        entry = self.sessions.get(session) if session in self.moves.gone else None
        return self.moves.whereabouts(session, entry.name) if entry else None

    def require_here(self, session: str) -> None:
        if said := self.whereabouts(session):
            raise InvalidInput(said)

    def visible(self, request: Request) -> list[tuple[str, str]]:
        """A request's results, less those that were archived to start over."""
        return [result for result in request.results if not self.sessions[result[0]].archived]

    def lineage(self, session: str) -> list[tuple[str, int | None]]:
        """The streams that make up a session, oldest first, each with the last `seq` it lends."""
        parts: list[tuple[str, int | None]] = [(session, None)]
        created, upto = self.sessions[session].created, None
        while created.parent is not None:
            upto = created.upto if upto is None else min(upto, created.upto)
            parts.append((created.parent, upto))
            created = self.sessions[created.parent].created
        return parts[::-1]

    def owners(self, session: str) -> list[str]:
        """The sessions that called this one, those that called them, and so on."""
        found = [session]
        for each in found:
            entry = self.sessions.get(each)
            if entry and (entry.created.owner or entry.callers):
                for owner in [entry.created.owner, *(entry.callers or {}).values()]:
                    if owner and owner in self.sessions and owner not in found:
                        found.append(owner)
        return found[1:]

    def holds_back(self, epoch: int) -> bool:
        """Whether the runs that this process left are for a student to study as they are."""
        return epoch in self.crashes and self.crashes[epoch].holds

    def may_have_relatives(self, session: str, request: str) -> bool:
        family = self.families[self.sessions[session].created.family]
        return self.lacks_relatives or len(family) > 1 or len(self.requests[request].results) > 1

    def left_behind(
        self, is_own: Callable[[Process], bool], fate: Callable[[int], Fate]
    ) -> Iterator[str]:
        """The requests that a new script takes over: those of its attempts that did not end well.

        An attempt stays open until the same command ends well, whatever else runs in between.
        """
        finished: set[object] = set()
        settled: set[str] = set()
        for epoch, process in reversed(self.processes.items()):
            if not finished:
                yield from process.brought
            if not process.prompted:
                continue
            command = process.home, process.started.script, process.started.command
            left_runs = bool(process.exited and process.exited.left_unfinished)
            if not left_runs and fate(epoch) != "died":
                finished |= {command} if is_own(process) else set()
                settled |= process.requests
            elif is_own(process) and command not in finished:
                yield from process.requests - settled
