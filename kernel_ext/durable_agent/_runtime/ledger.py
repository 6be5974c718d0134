"""A journal in memory, kept in step with its file.

`write` folds an event in at once, so that an outcome and the next intent can share a commit.
Nobody outside sees that state before `commit`: the commit loop holds its lock across both.
"""

import bisect
import functools
import operator
import threading
import time
from collections import ChainMap
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from .._cluster.commit_conditions import terms_of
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
from .._storage.duckdb.file_log import FileLog
from .._storage.duckdb.validation import damaged
from .._storage.log import Log, Totals
from .._storage.rows import Row, encode_row
from .._storage.sharing import WakeUp
from . import identity, script

if TYPE_CHECKING:
    from .._storage.postgres.log import PostgresLog

KEPT_EVENTS = 200_000
"""In memory, of sessions that nothing is using. Each takes about 1.5 KB, and its large value."""

_seq_of = operator.attrgetter("seq")


observers: list[Callable[["Ledger", list[e.Record]], None]] = []
"""Each is given what this process has just committed, on the commit loop, and must be quick."""
backlogs: list[Callable[[], None]] = []
"""Each waits a short time for what an observer has left to a thread of its own."""
tripwires: list[Callable[["Ledger"], None]] = []
"""Each is shown what is about to be committed, and may kill the process."""


def catch_up_observers() -> None:
    for wait in tuple(backlogs):
        wait()


class NotLoaded(Exception):
    """The answer is in the file, which only the commit loop may read."""


class Ledger:
    def __init__(self, path: Address) -> None:
        self.log: Log = FileLog(path) if isinstance(path, Path) else path.log()
        self.server = cast("PostgresLog", self.log) if isinstance(path, Url) else None
        """The same log, if other processes write to it at the same time."""
        self.home: str | None = None
        self.is_worker = False
        self.by: str | None = None
        """The person whose command is being carried out, in such a journal."""
        self.news: list[e.Record] = []
        self.created: set[str] = set()
        self.relied_on: set[str] = set()
        self.wake_ups: list[WakeUp] = []
        """Of the commit that is being made: its new sessions, the streams that it depends on and
        does not write to, and its messages for the queue."""
        self.catalog = Catalog()
        self.loaded = False
        self.commits = 0
        self.epoch: int | None = None
        """Ours, from our first write."""
        self.owner: int | None = None
        """The thread that may use the file."""
        self.touched: set[str] = set()
        """Streams that have changed since the watchers were told."""
        self._streams: dict[str, list[e.Record]] = {}
        """Whole, with what is staged, in the order in which they were read."""
        self._lent: dict[str, tuple[int, list[e.Record]]] = {}
        """Of other streams, the beginning that forks inherit, up to a `seq`."""
        self._kept = 0
        """How many events those have."""
        self._shed_at = 0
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
        """Take in what others have written. Returns whether there was any."""
        if self.server:
            self.server.loaded = ChainMap[str, Any](self._streams, self._shared)
        news = self.log.news() if self.loaded and not self.log.accepted else None
        if news is None or any(isinstance(r.event, e.JournalPurged) for r in news):
            self.forget()
            if self.log.attached:
                for record in self.log.index([kind.TYPE for kind in CATALOG_EVENTS]):
                    self.catalog.apply(record)
            ours = self.catalog.processes.get(self.epoch or 0)
            if ours is None or ours.started != self._process:
                self.epoch = None
            self.loaded = True
            return True
        for record in news:
            self._fold(record)
        self.news += news if self.server else ()
        return bool(news)

    def forget(self) -> None:
        self.catalog, self.loaded = Catalog(), False
        self._states, self._transcripts, self._shared, self._seqs = {}, {}, {}, {}
        self._totals, self._streams, self._kept, self._effects = {}, {}, 0, None
        self._lent, self._changes = {}, None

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
        """Read many with one query, ahead of their use."""
        self._read([session for session in sessions if session in self.catalog.sessions])

    def history(self, session: str) -> list[e.Record]:
        """With all that it inherits."""
        entry = self.entry(session)
        lineage, records = self.catalog.lineage(session), []
        self._read([session])
        self._read_lent({stream: upto for stream, upto in lineage if upto is not None})
        for stream, upto in lineage:
            own = self._streams[stream] if stream in self._streams else self._lent[stream][1]
            records += own if upto is None else own[: bisect.bisect(own, upto, key=_seq_of)]
        if records[-1].seq != len(records) and not entry.archived:
            raise damaged(self.path, f"some events of the session {entry.name!r} are missing")
        return records

    def between(self, session: str, after: int, upto: int) -> list[e.Record]:
        """A part of its history. The end of that costs no more in a long session."""
        inherited = self.entry(session).created.upto
        if after < inherited:
            return self.history(session)[after:upto]
        self._read([session])
        return self._streams[session][after - inherited : upto - inherited]

    def glance(self, entry: SessionEntry) -> SessionState | Totals:
        """The line if it is at hand or unfinished. Listing the others must not read them all."""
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
        """A document of the whole journal."""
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
        """Every unsafe call leaves an effect, so they are read only once a line needs them."""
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
        """What calls have done to their inputs, in all sessions. It is read once it is needed."""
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
        """A process has a new epoch each time that it opens the journal."""
        return epoch == self.epoch or identity.is_this(self.catalog.processes[epoch].started)

    def fate(self, epoch: int) -> Fate:
        return "alive" if epoch == self.epoch else identity.fate_of(self.catalog.processes[epoch])

    def left_behind(self, home: str | None, *, by_anyone: bool = False) -> Iterable[str]:
        """The requests of a script's attempts that did not end well."""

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

    def _read_lent(self, upto: dict[str, int]) -> None:
        """An ancestor may have gone on for long after a fork left it."""
        wanted = {
            stream: seq
            for stream, seq in upto.items()
            if stream not in self._streams and self._lent.get(stream, (-1,))[0] < seq
        }
        if wanted:
            self._require_file()
            found: dict[str, list[e.Record]] = {stream: [] for stream in wanted}
            for record in self.log.beginnings(wanted):
                found[record.stream].append(record)
                self._kept += 1
            self._lent |= {stream: (seq, found[stream]) for stream, seq in wanted.items()}

    def evict(self, in_use: Container[str | None]) -> None:
        """Past a limit, forget the finished sessions that were read first. The file has them."""
        if self._kept <= max(self._shed_at, KEPT_EVENTS):
            return
        self._kept, self._lent = sum(map(len, self._streams.values())), {}
        for stream in list(self._streams):
            entry = self.catalog.sessions.get(stream)
            idle = entry and not (entry.unfinished or stream in in_use or stream in self.touched)
            if idle and self._kept > KEPT_EVENTS // 2:
                self._kept -= len(self._streams.pop(stream))
                self._states.pop(stream, None)
                self._transcripts.pop(stream, None)
        self._shed_at = self._kept + KEPT_EVENTS // 2

    # Writing.

    def introduce(self) -> int:
        """Returns our epoch."""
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
        epoch = self.epoch or self.introduce()
        if self.by and hasattr(event, "by"):
            event = replace(event, by=self.by)  # type: ignore[call-arg]
        # A fork's numbers go on from its parent's, so one order covers all that it can see.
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
            for session in self.catalog.leases.concerned(record) if self.server else ():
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
        """Returns what was waiting for the commit."""
        if self._staged:
            for tripwire in () if self.log.is_scratch else tripwires:
                tripwire(self)
            rows = [row for _, row in self._staged]
            if self.server:
                self.server.append(rows, terms_of(self))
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
        """The first of what is staged, and one event of the journal's. The process must end."""
        kept, dropped = self._staged[:count], self._staged[count:]
        seqs = (record.seq for record, _ in dropped if record.stream == e.JOURNAL_STREAM)
        seq = next(seqs, self._last_seq(e.JOURNAL_STREAM) + 1)
        _, row = encode_row(e.JOURNAL_STREAM, seq, time.time_ns() // 1000, self.epoch or 0, last)
        self.log.append([*(row for _, row in kept), row])

    def rollback(self) -> None:
        """Forget everything. A commit that raised may have happened, and only the file knows."""
        for action in reversed(self._on_rollback):
            action()
        self._clear()
        self.forget()
        self.log.abandon()
