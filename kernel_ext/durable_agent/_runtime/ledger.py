"""The in-memory state of a journal, and the events that are staged for the next commit.

`write` folds an event into the state at once, so that an outcome and the next intent can share a
commit. No other thread sees that state before `commit`, because the commit loop holds its lock
during both.
"""

import bisect
import functools
import operator
import threading
import time
from collections import ChainMap
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from .._cluster.commit_conditions import conditions_of
from .._core import events as e
from .._core.actions import Fate
from .._core.catalog import CATALOG_EVENTS, Catalog, Process, SessionEntry
from .._core.documents import DocumentLog, document_stream
from .._core.effects import Effects
from .._core.errors import JournalError, NotFound, listing
from .._core.fold import apply, fold
from .._core.inputs import ChangeGraph
from .._core.state import Run, SessionState
from .._core.transcript import Transcript
from .._storage.address import Address, Url
from .._storage.backends import log_for
from .._storage.duckdb.validation import damaged
from .._storage.log import Log, Totals
from .._storage.rows import Row, encode_row
from .._storage.sharing import WakeUp
from . import identity, script

if TYPE_CHECKING:
    from .._storage.postgres.log import PostgresLog

KEPT_EVENTS = 200_000
"""How many events stay in memory before unused sessions are evicted.

Each event takes about 1.5 KB, plus its large value if it has one.
"""

_seq_of = operator.attrgetter("seq")


observers: list[Callable[["Ledger", list[e.Record]], None]] = []
"""Callbacks that get the records of each commit. They run on the commit loop, and must be quick."""
backlogs: list[Callable[[], None]] = []
"""Functions that wait briefly for work that an observer has passed to its own thread."""
failpoints_armed: list[Callable[["Ledger"], None]] = []
"""Failpoint callbacks. They run just before each commit, and may kill the process."""


def catch_up_observers() -> None:
    for wait in tuple(backlogs):
        wait()


class NotLoaded(Exception):
    """The data is not in memory, and only the commit loop may read it from the file."""


class Ledger:
    def __init__(self, path: Address) -> None:
        self.log: Log = log_for(path)
        self.server = cast("PostgresLog", self.log) if isinstance(path, Url) else None
        """The same object as `log` if the journal is on a shared server, and otherwise None."""
        self.home: str | None = None
        """In a shared journal, the label of this process's notebook or script."""
        self.is_worker = False
        self.by: str | None = None
        """In a shared journal, the person whose command is being carried out."""
        self.new_events: list[e.Record] = []
        """In a shared journal, the records of other processes that were read in this turn."""
        self.created: set[str] = set()
        """The sessions that the current commit creates."""
        self.relied_on: set[str] = set()
        """The streams that the current commit depends on but does not write to."""
        self.wake_ups: list[WakeUp] = []
        """The messages that the current commit sends to the job queue."""
        self.catalog = Catalog()
        self.loaded = False
        self.commits = 0
        self.epoch: int | None = None
        """This process's epoch, or None until its first write."""
        self.owner: int | None = None
        """The thread that may use the file."""
        self.touched: set[str] = set()
        """Streams that have changed since the watchers were told."""
        self._streams: dict[str, list[e.Record]] = {}
        """Complete streams, including staged events, in the order in which they were read."""
        self._prefixes: dict[str, tuple[int, list[e.Record]]] = {}
        """For streams that are not fully loaded: a `seq`, and the events up to it for forks."""
        self._kept = 0
        """The number of events in `_streams` and `_prefixes`."""
        self._evict_at = 0
        self._states: dict[str, SessionState] = {}
        self._transcripts: dict[str, Transcript] = {}
        self._shared: dict[str, DocumentLog] = {}
        self._effects: Effects | None = None
        self._changes: ChangeGraph | None = None
        self._seqs: dict[str, int] = {}
        self._totals: dict[str, Totals] = {}
        self._staged: list[tuple[e.Record, Row]] = []
        self._after_commit: list[Callable[[], None]] = []
        self._on_rollback: list[Callable[[], object]] = []
        self._process: e.ProcessStarted | None = None

    @property
    def path(self) -> Address:
        return self.log.address

    @property
    def current(self) -> bool:
        return self.loaded and not self.log.changed

    @property
    def staged(self) -> int:
        return len(self._staged)

    def staged_records(self) -> list[e.Record]:
        return [record for record, _ in self._staged]

    def catch_up(self) -> bool:
        """Read and fold what other processes have written. Returns whether anything was new."""
        if self.server:
            self.server.loaded = ChainMap[str, Any](self._streams, self._shared)
        new_events = self.log.new_events() if self.loaded and not self.log.accepted else None
        if new_events is None or any(isinstance(r.event, e.JournalPurged) for r in new_events):
            self.forget()
            if self.log.attached:
                for record in self.log.index([kind.TYPE for kind in CATALOG_EVENTS]):
                    self.catalog.apply(record)
            ours = self.catalog.processes.get(self.epoch or 0)
            if ours is None or ours.started != self._process:
                self.epoch = None
            self.loaded = True
            return True
        for record in new_events:
            self._fold(record)
        if self.server:
            self.new_events += new_events
        return bool(new_events)

    def forget(self) -> None:
        self.catalog, self.loaded = Catalog(), False
        self._states, self._transcripts, self._shared, self._seqs = {}, {}, {}, {}
        self._totals, self._streams, self._prefixes = {}, {}, {}
        self._kept = 0
        self._effects, self._changes = None, None

    # Reading.

    def entry(self, session: str) -> SessionEntry:
        if session not in self.catalog.sessions:
            raise NotFound(
                f"That session is no longer in {self.path.name}: it was purged, or "
                "the file was deleted or replaced. `journal.sessions` lists those that are."
            )
        return self.catalog.sessions[session]

    def named(self, name: str) -> SessionEntry:
        if name not in self.catalog.names:
            raise NotFound(
                f"There is no session named {name!r} in {self.path.name}. "
                f"Its sessions are: {listing(self.catalog.names)}."
            )
        return self.catalog.names[name]

    def state_of(self, session: str) -> SessionState:
        if session not in self._states:
            self._states[session] = fold(self.history(session))
        return self._states[session]

    def load(self, sessions: Iterable[str]) -> None:
        """Read several sessions with one query, before they are needed."""
        self._read([session for session in sessions if session in self.catalog.sessions])

    def history(self, session: str) -> list[e.Record]:
        """All records of a session, including those that it inherits from its ancestors."""
        entry = self.entry(session)
        lineage, records = self.catalog.lineage(session), []
        self._read([session])
        self._read_prefixes({stream: upto for stream, upto in lineage if upto is not None})
        for stream, upto in lineage:
            own = self._streams[stream] if stream in self._streams else self._prefixes[stream][1]
            records += own if upto is None else own[: bisect.bisect(own, upto, key=_seq_of)]
        if records[-1].seq != len(records) and not entry.archived:
            raise damaged(self.path, f"some events of the session {entry.name!r} are missing")
        return records

    def between(self, session: str, after: int, upto: int) -> list[e.Record]:
        """A range of a session's history.

        Reading the latest records is fast even in a long session.
        """
        inherited = self.entry(session).created.upto
        if after < inherited:
            return self.history(session)[after:upto]
        self._read([session])
        return self._streams[session][after - inherited : upto - inherited]

    def state_or_totals(self, entry: SessionEntry) -> SessionState | Totals:
        """The session's state if it is loaded or unfinished, and otherwise only its totals.

        Listing sessions must not read the events of all of them.
        """
        if entry.unfinished or entry.id in self._states:
            return self.state_of(entry.id)
        if entry.id not in self._totals:
            self._require_file()
            self._totals = dict.fromkeys(self.catalog.sessions, Totals()) | self.log.totals()
        return self._totals[entry.id]

    def transcript(self, state: SessionState) -> Transcript:
        if state.id not in self._transcripts:
            self._transcripts[state.id] = Transcript().catch_up(state.steps)
        return self._transcripts[state.id].catch_up(state.steps)

    def shared(self, name: str) -> DocumentLog:
        """The log of a document that belongs to the whole journal, and not to one session."""
        stream = document_stream(name)
        if stream not in self._shared:
            log = DocumentLog()
            self._read([stream] if self.catalog.processes else [])
            for record in self._streams.get(stream, ()):
                if isinstance(record.event, e.DocumentChanged):
                    log.apply(record.seq, record.event)
            self._shared[stream] = log
        return self._shared[stream]

    def started_elsewhere(self, state: SessionState, run: Run, tool: str) -> str | None:
        """The related branch, or the copy of the journal, that has already started this tool.

        Effects can be many, so they are read only if the session may have relatives or copies.
        """
        family = self.entry(state.id).created.family
        in_copies = self.log.effects_in_copies(tool, family, run.request)
        if not (in_copies or self.catalog.may_have_relatives(state.id, run.request)):
            return None
        if self._effects is None:
            self._require_file()
            stored, self._effects = self.log.of_types([e.EffectBegun.TYPE]), Effects()
            for record in stored + [record for record, _ in self._staged]:
                if isinstance(record.event, e.EffectBegun):
                    self._effects.add(record.event)
        found = self._effects.started_elsewhere(self.catalog, state, run, tool)
        return found or self._effects.started_in_a_copy(in_copies)

    def changes(self) -> ChangeGraph:
        """The changes that calls have made to their inputs, in all sessions. Read on first use."""
        if self._changes is None:
            self._require_file()
            stored, self._changes = self.log.of_types([e.InputsChanged.TYPE]), ChangeGraph()
            for record in stored + self.staged_records():
                if isinstance(record.event, e.InputsChanged):
                    self._changes.add(record.event.changes)
        return self._changes

    def allowed(self, state: SessionState) -> list[str]:
        """The tools that are always allowed. What another user allowed does not count."""
        if self.server:
            return [*state.allowed]  # the database decides who may write
        user, processes = identity.user_mark(self.log.journal_id), self.catalog.processes
        return [tool for tool, by in state.allowed.items() if processes[by].started.user == user]

    def is_here(self, epoch: int) -> bool:
        """Whether an epoch is this process's.

        A process gets a new one each time it opens a journal.
        """
        return epoch == self.epoch or identity.is_this(self.catalog.processes[epoch].started)

    def fate(self, epoch: int) -> Fate:
        return "alive" if epoch == self.epoch else identity.fate_of(self.catalog.processes[epoch])

    def left_behind(self, home: str | None, *, by_anyone: bool = False) -> Iterable[str]:
        """The requests from earlier executions of this script that did not end successfully."""

        def is_own(process: Process) -> bool:
            if home is not None:
                return process.home == home
            return by_anyone or script.is_own(self.path, process)

        def fate(epoch: int) -> Fate:
            found, started = self.fate(epoch), self.catalog.processes[epoch].started
            return "died" if found == "exited" and script.died_after_closing(started) else found

        return self.catalog.left_behind(is_own, fate)

    def _require_file(self) -> None:
        if threading.get_ident() != self.owner or not self.log.attached:
            raise NotLoaded

    def _read(self, streams: list[str]) -> None:
        found: dict[str, list[e.Record]] = {s: [] for s in streams if s not in self._streams}
        if not found:
            return
        self._require_file()
        staged = [record for record, _ in self._staged if record.stream in found]
        for record in self.log.streams(list(found)) + staged:
            found[record.stream].append(record)
        self._streams |= found
        self._kept += sum(map(len, found.values()))
        self._seqs |= {stream: records[-1].seq for stream, records in found.items() if records}

    def _read_prefixes(self, upto: dict[str, int]) -> None:
        """Read each stream only up to a `seq`. An ancestor may have grown a lot since the fork."""
        wanted = {
            stream: seq
            for stream, seq in upto.items()
            if stream not in self._streams and self._prefixes.get(stream, (-1,))[0] < seq
        }
        if wanted:
            self._require_file()
            found: dict[str, list[e.Record]] = {stream: [] for stream in wanted}
            for record in self.log.beginnings(wanted):
                found[record.stream].append(record)
                self._kept += 1
            self._prefixes |= {stream: (seq, found[stream]) for stream, seq in wanted.items()}

    def evict(self, in_use: Container[str | None]) -> None:
        """Above `KEPT_EVENTS`, drop finished sessions from memory, in the order they were read."""
        if self._kept <= max(self._evict_at, KEPT_EVENTS):
            return
        self._kept = sum(map(len, self._streams.values()))
        self._prefixes = {}
        for stream in list(self._streams):
            entry = self.catalog.sessions.get(stream)
            idle = entry and not (entry.unfinished or stream in in_use or stream in self.touched)
            if idle and self._kept > KEPT_EVENTS // 2:
                self._kept -= len(self._streams.pop(stream))
                self._states.pop(stream, None)
                self._transcripts.pop(stream, None)
        self._evict_at = self._kept + KEPT_EVENTS // 2

    # Writing.

    def register_process(self) -> int:
        """Write `ProcessStarted` if this process has no epoch yet. Returns the epoch."""
        if self.epoch is None:
            self.log.require_writable()
            presence = None
            if self.server:
                beat, silence = self.server.enlist()
                presence = e.Presence(
                    beat=beat,
                    silence=silence,
                    machine=identity.machine(),
                    home=self.home,
                    worker=self.is_worker,
                )
            self.epoch = max(self.catalog.processes, default=0) + 1
            self._process = replace(
                identity.this_process(self.log.journal_id, presence),
                script=script.name_for(self.path),
                command=script.command(),
            )
            self.write(e.JOURNAL_STREAM, self._process)
        return self.epoch

    def write(self, stream: str, event: e.Event) -> e.Record:
        if stream in self.catalog.moves.gone and not isinstance(event, e.SessionArchived):
            self.catalog.require_here(stream)
        epoch = self.epoch or self.register_process()
        if self.by and hasattr(event, "by"):
            event = replace(event, by=self.by)  # type: ignore[call-arg]
        # A fork's `seq` continues from its parent's, so its whole history has a single order.
        last = event.upto if isinstance(event, e.SessionCreated) else self._last_seq(stream)
        record, row = encode_row(stream, last + 1, time.time_ns() // 1000, epoch, event)
        self._staged.append((record, row))
        if isinstance(record.event, e.EffectBegun):
            self.log.announce_effect(record.event)
        if isinstance(event, e.SessionCreated):
            self._streams[stream] = []
            self.created.add(stream)
        try:
            self._fold(record)
        except Exception as error:  # what is staged must not be committed
            raise JournalError(f"A change could not be stored ({error!r}).") from error
        return record

    def _last_seq(self, stream: str) -> int:
        if stream not in self._seqs:
            self._seqs[stream] = self.log.last_seq(stream)
        return self._seqs[stream]

    def _fold(self, record: e.Record) -> None:
        stream, event = record.stream, record.event
        self._seqs[stream] = record.seq
        self.touched.add(stream)
        self.touched.update(self.catalog.owners(stream))
        self._totals.pop(stream, None)
        if type(event) in CATALOG_EVENTS:
            if self.server:
                for session in self.catalog.leases.concerned(record):
                    self.touched.update([session, *self.catalog.owners(session)])
            self.catalog.apply(record)
        elif self._effects and isinstance(event, e.EffectBegun):
            self._effects.add(event)
        elif self._changes and isinstance(event, e.InputsChanged):
            self._changes.add(event.changes)
        if stream in self._streams:
            self._streams[stream].append(record)
            self._kept += 1
        if stream in self._states:
            apply(self._states[stream], record)
        elif stream in self._shared and isinstance(event, e.DocumentChanged):
            self._shared[stream].apply(record.seq, event)

    def after_commit(self, action: Callable[[], None]) -> None:
        self._after_commit.append(action)

    def on_rollback(self, action: Callable[[], object]) -> None:
        self._on_rollback.append(action)

    def commit(self) -> list[Callable[[], None]]:
        """Store the staged events. Returns the callbacks to run after the commit."""
        if self._staged:
            if not self.log.is_scratch:
                for failpoint in failpoints_armed:
                    failpoint(self)
            rows = [row for _, row in self._staged]
            if self.server:
                conditions = conditions_of(
                    self.staged_records(),
                    self.catalog,
                    relied_on=self.relied_on,
                    created=self.created,
                    wake_ups=self.wake_ups,
                )
                self.server.append(rows, conditions)
            else:
                self.log.append(rows)
            self.commits += 1
        actions = self._after_commit
        if observers and self._staged and not self.log.is_scratch:
            records = self.staged_records()
            actions[:0] = [functools.partial(observer, self, records) for observer in observers]
        self._clear()
        return actions

    def _clear(self) -> None:
        self._staged, self._after_commit, self._on_rollback = [], [], []
        self.created, self.relied_on, self.wake_ups = set(), set(), []

    def commit_only(self, count: int, last: e.Event) -> None:
        """Commit only the first `count` staged events, and then `last` on the journal's stream.

        The process must end after this.
        """
        kept, dropped = self._staged[:count], self._staged[count:]
        seqs = (record.seq for record, _ in dropped if record.stream == e.JOURNAL_STREAM)
        seq = next(seqs, self._last_seq(e.JOURNAL_STREAM) + 1)
        _, row = encode_row(e.JOURNAL_STREAM, seq, time.time_ns() // 1000, self.epoch or 0, last)
        self.log.append([*(row for _, row in kept), row])

    def rollback(self) -> None:
        """Drop all state.

        A commit that raised may still have happened, and only the file shows it.
        """
        for action in reversed(self._on_rollback):
            action()
        self._clear()
        self.forget()
        self.log.abandon()
