"""The target side of a move: checks and writes sessions, on that journal's commit loop."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .._cluster.shared_state import server_of
from .._core import events as e
from .._core import leases
from .._core.documents import DocumentLog, document_stream
from .._core.errors import InvalidInput
from .._core.input_events import without_hashes
from .._runtime.event_cache import EventCache
from .._storage.sharing import CommitConditions
from .incoming import Arrival
from .move_source import Cargo
from .naming import Homes, Names

LARGEST = 200 * 2**20
"""The size limit of a move in bytes. A commit is one `jsonb`, which PostgreSQL limits to 256 MB."""


@dataclass(frozen=True)
class MoveOptions:
    homes: Homes
    rename: bool = False
    workers: bool = True


class MoveTarget:
    """The commit that adds the moved sessions.

    The constructor checks everything and writes nothing.
    """

    def __init__(self, cache: EventCache, cargo: Cargo, options: MoveOptions) -> None:
        self._cache, self._catalog = cache, cache.catalog
        self._cargo, self._options = cargo, options
        self.counts = {s: n for s, n in cargo.counts.items() if self._is_due(s, n)}
        self.documents: list[str] = []
        self.differing: list[str] = []
        self.lost_ids = 0
        self._common: dict[str, int] = {}
        """For each document, how many of its changes both journals will have."""
        new_records = self._new_records()
        self.names = Names(self._catalog, cargo, new_records, options.homes, rename=options.rename)
        new_records += self._new_document_records()

        arrival = Arrival(cache)
        homes = {
            n: options.homes.of_process(process.home) for n, process in cargo.processes.items()
        }
        writers = sorted({record.epoch for record in new_records if record.stream in self.counts})
        self._epochs = {epoch: arrival.stand_in(homes[epoch]) for epoch in writers}
        for record in new_records:
            epoch = self._epochs.get(record.epoch, arrival.epoch)
            arrival.records.append(record._replace(epoch=epoch, event=self._fitted(record)))
        for epoch in sorted(self._epochs.keys() - cargo.died):
            arrival.note(e.ProcessExited(left_unfinished=False), self._epochs[epoch])
        arrival.note_effects(cargo.effects)
        hands_over = server_of(cache) and options.workers
        self.handed = [h for h in cargo.for_workers if hands_over and h.session in self.counts]
        for event in [*self._journal_events(new_records), *self.handed]:
            arrival.note(event)
        self.rows, self._records = arrival.close(), arrival.records
        if server_of(cache) and self._size() > LARGEST:
            raise InvalidInput(
                f"These sessions hold {self._size() >> 20} MB, and PostgreSQL takes "
                f"{LARGEST >> 20} MB in one commit. Move some at a time, with --session."
            )

    def _size(self) -> int:
        return sum(len(f"{row.data}{row.value}".encode()) + 200 for row in self.rows)

    def write(self) -> None:
        if not self.counts:
            return
        if (server := server_of(self._cache)) is None:
            self._cache.log.append(self.rows)
            return
        topics = [leases.topics(record.event) for record in self._records]
        watched = {leases.EVERYTHING, *(topic for some in topics for topic in some)}
        watched |= {record.stream for record in self._records} - {e.JOURNAL_STREAM}
        watched |= {leases.document_key(document_stream(name), name) for name in self.documents}
        handed = {each.session for each in self.handed}
        wake_ups = [each for each in self._cargo.wake_ups if each.session in handed]
        server.append(self.rows, CommitConditions(topics, watched, wake_ups, urgent=True))

    # Sessions.

    def _is_due(self, session: str, count: int) -> bool:
        """Whether the session still has to be written here.

        It does not if an earlier attempt of this move wrote it, whatever has happened to it since.
        """
        moves, here = self._catalog.moves, self._catalog.sessions.get(session)
        is_due = count > moves.counts.get(session, 0)
        if not is_due and session not in self._cargo.unsealed:
            return False
        if here and here.archived and not self._cargo.entries[session].archived:
            raise InvalidInput(
                f"The session {here.name!r} was archived there, so its history cannot go on. "
                "Erase it there first, with journal.purge(), after archiving any forks of it."
            )
        if not is_due or (here and not here.archived and session not in moves.gone):
            raise InvalidInput(
                f"That journal has had {self._cargo.entries[session].name!r} by another way, such "
                "as an import, so the two may differ. Archive and purge one of them."
            )
        return True

    def _new_records(self) -> list[e.Record]:
        """Return the records to add. For a returning session, these are the ones since it left."""
        back = [session for session in self.counts if session in self._catalog.sessions]
        stored = self._cache.log.streams(back) if back else []
        last, known = {r.stream: r.seq for r in stored}, {(r.stream, r.seq): r for r in stored}
        closed = {session for session in back if self._catalog.sessions[session].archived}
        new_records, reached = [], defaultdict[str, int](int)
        for record in self._cargo.records:
            stream, here = record.stream, known.get((record.stream, record.seq))
            if stream not in self.counts or stream in closed:
                continue
            reached[stream] = record.seq
            if record.seq > last.get(stream, 0):
                new_records.append(record)
            elif not (here and _is_same(here, record)):
                raise self._diverged_error(stream)
        if short := [s for s in back if s not in closed and reached[s] < last[s]]:
            raise self._diverged_error(short[0])
        known |= {(record.stream, record.seq): record for record in new_records}
        for session in self.counts:
            self._require_ancestry(session, known)
        return new_records

    def _diverged_error(self, session: str) -> InvalidInput:
        return InvalidInput(
            f"The two journals have different histories of {self._cargo.entries[session].name!r}, "
            "as when one was restored from a backup. Archive and purge it in one of them."
        )

    def _require_ancestry(self, session: str, known: dict[tuple[str, int], e.Record]) -> None:
        """Raise if a fork's inherited events are missing, as they may be after a purge here."""
        entry = self._cargo.entries[session]
        parent, upto = entry.created.parent, entry.created.upto
        if parent is None or entry.archived:
            return
        above = self._cargo.entries.get(parent) or self._catalog.sessions.get(parent)
        is_lent = above and upto > above.created.upto
        if above is None or (is_lent and parent in self.counts and (parent, upto) not in known):
            raise InvalidInput(
                f"{entry.name!r} was forked from a session that has been purged there, or has "
                "moved to a third journal. Export it, and load the file there."
            )

    def _fitted(self, record: e.Record) -> e.Event:
        """Adapt a record's event to the target journal."""
        # Use the final name everywhere: an earlier name could briefly take that of a session here.
        match event := record.event:
            case e.SessionCreated():
                return replace(event, name=self.names.by_session[record.stream])
            case e.SessionRenamed():
                was, homes = event.old_line_of, self._options.homes
                was = was and homes.name(was, self._cargo.agents)
                return replace(event, name=self.names.by_session[record.stream], old_line_of=was)
            case e.RunRequested() if self._is_taken(record.stream, event):
                return replace(event, request_id=None)
            case e.StepNoted():
                epochs = [self._epochs[epoch] for epoch in event.epochs if epoch in self._epochs]
                return replace(event, epochs=epochs)
            case e.StepEnded() if event.shared:
                shared = {
                    n: seq for n, seq in event.shared.items() if seq <= self._common.get(n, 0)
                }
                return replace(event, shared=shared)
        return without_hashes(event)

    def _is_taken(self, session: str, event: e.RunRequested) -> bool:
        """Whether the event's `request_id` already names another run in the target journal."""
        other = self._catalog.named.get((f"agent:{event.agent}", event.request_id or ""))
        if other is None or other.id == event.request:
            return False
        entries = (
            self._cargo.entries.get(s) or self._catalog.sessions[s] for s, _ in other.results
        )
        rivals = [x for x in entries if not x.archived and x.id not in self._cargo.entries]
        if not rivals or self._cargo.entries[session].archived:
            return bool(rivals)
        if not self._options.rename:
            raise InvalidInput(
                f"The request_id {event.request_id!r} of {self._cargo.entries[session].name!r} "
                f"already names a run of {rivals[-1].name!r} there. Archive that session, or pass "
                "--rename, with which the run that arrives loses its request_id."
            )
        self.lost_ids += 1
        return True

    def _journal_events(self, new_records: list[e.Record]) -> Iterator[e.Event]:
        """Yield the events about the moved sessions that belong in the journal's own stream."""
        cargo, catalog = self._cargo, self._catalog
        origins = {r: catalog.requests[r].origin for r in catalog.requests.keys() & cargo.origins}
        for record in new_records:
            match event := record.event:
                case e.RunRequested() | e.RequestMade():
                    origins[event.request] = event.origin
                case e.SessionCreated() if event.key and event.origin:
                    origins[record.stream] = event.origin
        for request, origin in origins.items():
            if cargo.origins[request] != origin:
                yield e.RequestTaken(request=request, origin=cargo.origins[request])
        yield from (e.AddressAnswered(address=a) for a in sorted(cargo.answered - catalog.answered))
        yield from cargo.batches
        yield e.MoveArrived(
            sessions=self.counts,
            source=cargo.source,
            left_behind=cargo.left_behind,
            sent_with=cargo.sent_with,
        )

    # Documents.

    def _new_document_records(self) -> list[e.Record]:
        """Return the changes to add to documents that have journal scope.

        Such a document describes its journal's environment, so no change in the target is ever
        overwritten. Changes are added only if they continue the target's history.
        """
        new_records = []
        for stream, records in self._cargo.documents.items():
            name = stream.removeprefix(document_stream(""))
            stored = self._cache.log.streams([stream])
            pairs = enumerate(zip(stored, records, strict=False))
            mismatches = (index for index, pair in pairs if not _is_same(*pair))
            common = next(mismatches, min(len(stored), len(records)))
            is_in_use = leases.document_key(stream, name) in self._catalog.leases.holders
            if self.counts and common == len(stored) < len(records) and not is_in_use:
                new_records += records[common:]
                self.documents.append(name)
                common = len(records)
            elif _value(stored) != _value(records):
                self.differing.append(name)
            self._common[name] = common
        return new_records


def _is_same(one: e.Record, other: e.Record) -> bool:
    """Compare two records by time and type.

    A move keeps times to the microsecond, but adapts names and epochs to each journal.
    """
    return (one.at, one.event.TYPE) == (other.at, other.event.TYPE)


def _value(records: Sequence[e.Record]) -> object:
    log = DocumentLog()
    for record in records:
        if isinstance(record.event, e.DocumentChanged):
            log.apply(record.seq, record.event)
    return log.version, log.value
