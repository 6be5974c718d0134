"""Erases archived sessions, except the events that other sessions still inherit."""

from ..._core import events as e
from ..._core.catalog import Catalog
from ..._core.errors import InvalidInput, JournalBusy, listing
from ..._inputs.snapshots import Snapshots
from ..._runtime.engine import Engine


def purge(engine: Engine) -> None:
    """Commit an event that tells other processes to read the file again, then rewrite the file."""
    from ..sandboxes import upkeep

    if engine.loop.call(lambda: _announce(engine)):
        upkeep.repack(engine, engine.loop.read(lambda: _inherited(engine.cache.catalog)))
        engine.loop.alone(lambda: _erase(engine))
        log = engine.cache.log
        stored = engine.loop.call(lambda: log.of_types([e.InputsChanged.TYPE]), reads=True)
        events = (record.event for record in stored if isinstance(record.event, e.InputsChanged))
        kept = {change.after for event in events for change in event.changes}
        Snapshots(log.journal_id, "changes").keep_only(kept)


def _announce(engine: Engine) -> bool:
    archived_ids = [entry.id for entry in engine.cache.catalog.sessions.values() if entry.archived]
    if engine.loop.readers or any(
        attempt.session in archived_ids for attempt in engine.attempts.running.values()
    ):
        raise JournalBusy(
            "A query, or a call of an archived session, is still running. Nothing was erased. "
            "Purge again once it has ended."
        )
    if archived_ids and (tables := engine.cache.log.foreign_tables()):
        raise InvalidInput(
            f"A purge writes the file anew, which would lose your own {listing(tables)}. "
            "Nothing was erased. Move those to a database of their own first."
        )
    if archived_ids:
        engine.cache.log.require_erasable()
        engine.write(e.JOURNAL_STREAM, e.JournalPurged(sessions=archived_ids))
    return bool(archived_ids)


def _inherited(catalog: Catalog) -> dict[str, int]:
    """For each archived session, the last `seq` that other sessions still inherit."""
    keep = {entry.id: 0 for entry in catalog.sessions.values() if entry.archived}
    live = [entry for entry in catalog.sessions.values() if not entry.archived]
    for entry in live:
        for stream, upto in catalog.lineage(entry.id):
            if stream in keep:
                # Always keep the first event, because it names the session's own parent.
                first = catalog.sessions[stream].created.upto + 1
                keep[stream] = max(keep[stream], upto or 0, first)
    return keep


def _erase(engine: Engine) -> None:
    from ..sandboxes import upkeep

    catalog = engine.cache.catalog
    keep = _inherited(catalog)
    live = [entry for entry in catalog.sessions.values() if not entry.archived]
    # The record that a tool was started is kept, without its arguments, for as long as a related
    # branch could repeat the call.
    families = {entry.created.family for entry in live}
    related = {
        session
        for request in catalog.requests.values()
        if catalog.visible(request)
        for session, _ in request.results
    }
    unrelated = [
        session
        for session in keep
        if catalog.sessions[session].created.family not in families and session not in related
    ]
    engine.cache.log.erase(keep | dict.fromkeys(upkeep.needless_packs(engine, keep), 0), unrelated)
