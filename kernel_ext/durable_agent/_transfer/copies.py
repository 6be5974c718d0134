"""Copies a bundle with new ids, for a journal that already uses its ids for something else."""

import re
from collections.abc import Mapping, Sequence

from .._core import events as e
from .._core.data import Json, digest
from .._core.input_events import without_hashes
from .._storage.rows import as_data
from .bundle import Bundle
from .json_lines import ID, adapter

_NAMES_AN_ID = re.compile(rf"({ID})([./].*)?")
_LOCAL = {"origin", "alone", "key", "request_id", "owner", "owner_step", "epochs", "shared"}
"""The fields that an import adapts to its journal. They are ignored when events are compared."""


def copy_of(bundle: Bundle, generation: int) -> Bundle:
    """Copy a bundle. The new ids are deterministic, so a second import finds the first copy."""
    old = {stream for stream in bundle.streams if bundle.created(stream)}
    for record in (record for stream in bundle.streams.values() for record in stream):
        if isinstance(record.event, e.RunRequested):
            old |= {record.event.run, record.event.request}
        elif isinstance(record.event, e.RequestMade):
            old.add(record.event.request)
    ids = {each: digest([generation, each])[:16] for each in old}
    streams = {
        ids.get(stream, stream): [
            record._replace(stream=ids.get(stream, stream), event=_renamed(record.event, ids))
            for record in records
        ]
        for stream, records in bundle.streams.items()
    }
    return Bundle([ids[session] for session in bundle.sessions], streams)


def _renamed(event: e.Event, ids: Mapping[str, str]) -> e.Event:
    def rename(value: Json) -> Json:
        if isinstance(value, list):
            return [*map(rename, value)]
        found = _NAMES_AN_ID.fullmatch(value) if isinstance(value, str) else None
        return ids.get(found[1], found[1]) + (found[2] or "") if found else value

    # The copy keeps the original's family, so that each is warned about the other's effects.
    data, kept = as_data(event), (event.VALUE, "family")
    data = {name: value if name in kept else rename(value) for name, value in data.items()}
    if data.get("kind") == "undo" and isinstance(given := data.get("input"), dict):
        given |= {name: rename(given[name]) for name in ("session", "run") if name in given}
    return adapter(event.TYPE).validate_python(data)


def begins_with(stored: Sequence[e.Record], records: Sequence[e.Record]) -> bool:
    pairs = zip(stored, records, strict=False)
    return len(stored) >= len(records) and all(_comparable(a) == _comparable(b) for a, b in pairs)


def _comparable(record: e.Record) -> Json:
    event = without_hashes(record.event)
    if isinstance(event, e.SessionRenamed | e.SessionArchived):
        return [record.seq]
    if isinstance(event, e.SessionCreated):
        return [record.seq, event.parent]
    return [record.seq, event.TYPE, {k: v for k, v in as_data(event).items() if k not in _LOCAL}]
