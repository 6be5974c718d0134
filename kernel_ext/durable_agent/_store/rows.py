"""An event as a row of the log, and back."""

import hashlib
import json
from typing import NamedTuple

from pydantic import ValidationError

from .._core.data import encode, well_formed
from .._core.errors import JournalError
from .._core.events import EVENT_TYPES, Event, Record, RunConfigured, Skipped
from .._core.redaction import redact

LARGE = 4096
"""A value of more characters than this is stored once, by hash."""


class Row(NamedTuple):
    stream: str
    seq: int
    micros: int
    epoch: int
    type: str
    version: int
    data: str
    value: str | None
    hash: str | None = None


def seal(stream: str, seq: int, micros: int, epoch: int, event: Event) -> tuple[Record, Row]:
    """Give an event its place. The record is exactly what reading the row back will give."""
    fields = event.model_dump(exclude_defaults=True)
    value = encode(fields.pop(event.VALUE)) if event.VALUE in fields else None
    data = encode(fields)
    stored_data, stored_value = _storable(data), value and _storable(value)
    # Settings repeat in every run, so they are shared whatever their size.
    shared = stored_value and (len(stored_value) > LARGE or isinstance(event, RunConfigured))
    digest = hashlib.sha256(stored_value.encode()).hexdigest() if stored_value and shared else None
    row = Row(
        stream, seq, micros, epoch, event.TYPE, event.VERSION, stored_data, stored_value, digest
    )
    if (stored_data, stored_value) != (data, value):
        return unseal(row), row
    return Record(stream, seq, micros / 1e6, epoch, event), row


def _storable(text: str) -> str:
    return redact(well_formed(text))


def is_known(event_type: str, version: int) -> bool:
    return event_type in EVENT_TYPES and version <= EVENT_TYPES[event_type].VERSION


def unseal(row: Row) -> Record:
    """Rows of unknown kinds get here only if they are marked as safe to skip."""
    event: Event = Skipped()
    if is_known(row.type, row.version):
        kind = EVENT_TYPES[row.type]
        try:
            fields = json.loads(row.data)
            if kind.VALUE and row.value is not None:
                fields[kind.VALUE] = json.loads(row.value)
            event = kind.model_validate(fields)
        except (ValueError, TypeError) as error:
            detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise JournalError(
                f"Event {row.seq} of stream {row.stream} ({row.type}) cannot be read: {detail}. "
                "Nothing was written. Restore the journal from a copy."
            ) from error
    return Record(row.stream, row.seq, row.micros / 1e6, row.epoch, event)
