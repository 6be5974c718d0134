"""Collects a session with everything that it needs to be used outside its journal."""

from dataclasses import dataclass, field

from .._core import events as e
from .._core.documents import document_stream
from .._runtime.event_cache import EventCache


@dataclass(frozen=True)
class Bundle:
    sessions: list[str]
    """The session, then its children. Other sessions in `streams` only supply inherited events."""
    streams: dict[str, list[e.Record]]
    """The records of each stream. A session comes after its parent."""
    chunks: dict[str, bytes] = field(default_factory=dict)
    """The chunks of the sandboxes' snapshots, by hash. Only an export's file has them."""

    def created(self, stream: str) -> e.SessionCreated | None:
        """Return the stream's `SessionCreated` event, or None if the stream is not a session."""
        first = self.streams[stream][0].event
        return first if isinstance(first, e.SessionCreated) else None

    def name(self, session: str) -> str:
        events = (record.event for record in reversed(self.streams[session]))
        return next(x.name for x in events if isinstance(x, e.SessionCreated | e.SessionRenamed))

    def history(self, session: str) -> list[e.Record]:
        """Return the session's records, including all that it inherits."""
        records, created = self.streams[session], self.created(session)
        upto = records[-1].seq
        while created and created.parent is not None:
            upto = min(upto, created.upto)
            records = [r for r in self.streams[created.parent] if r.seq <= upto] + records
            created = self.created(created.parent)
        return records


def gather(cache: EventCache, session: str, every_document: bool = False) -> Bundle:
    """Build the bundle of a session. Call this on the commit loop.

    Documents with journal scope are included if the session changed them, or with `every_document`.
    """
    catalog, members = cache.catalog, [session]
    upto: dict[str, int] = {}
    documents: set[str] = set()
    for member in members:
        state = cache.state_of(member)
        children = dict.fromkeys(child for step in state.steps for child, _ in step.children)
        members += [c for c in children if c in catalog.sessions and c not in members]
        documents.update(name for s in state.steps if s.outcome for name in s.outcome.shared)
        for stream, lent in catalog.lineage(member):
            # Always include the first event, because it names the session's own parent.
            first = catalog.sessions[stream].created.upto + 1
            upto[stream] = max(upto.get(stream, first), state.seq if lent is None else lent)

    streams: dict[str, list[e.Record]] = {s: [] for s in catalog.sessions if s in upto}
    for stream in streams:
        if stream in members:
            streams[stream] = [r for r in cache.history(stream) if r.stream == stream]
        else:
            streams[stream] = cache.log.beginnings({stream: upto[stream]})
    shared = shared_streams(cache) if every_document else sorted(map(document_stream, documents))
    for stream in shared:
        streams[stream] = cache.log.streams([stream])
    streams[e.JOURNAL_STREAM] = _effects(cache, members)
    return Bundle(members, {stream: records for stream, records in streams.items() if records})


def shared_streams(cache: EventCache) -> list[str]:
    """Return the streams of the documents that have journal scope."""
    changes = cache.log.of_types([e.DocumentChanged.TYPE])
    return sorted({record.stream for record in changes} - cache.catalog.sessions.keys())


def _effects(cache: EventCache, members: list[str]) -> list[e.Record]:
    families = {cache.entry(member).created.family for member in members}
    requests = {run.request for member in members for run in cache.state_of(member).runs.values()}
    return effects_related_to(cache, families, requests)


def effects_related_to(cache: EventCache, families: set[str], requests: set[str]) -> list[e.Record]:
    """Return the records of the unsafe calls that related branches have started.

    With these records, gates in another journal can still warn about a repeat.
    """
    related = (
        record
        for record in cache.log.of_types([e.EffectBegun.TYPE])
        if isinstance(effect := record.event, e.EffectBegun)
        if effect.family in families or effect.request in requests
    )
    return [record._replace(seq=seq) for seq, record in enumerate(related, 1)]
