"""Encodes events as rows of the log, and decodes rows back into events."""

import functools
import hashlib
import json
import zlib
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from .._core import events as e
from .._core.data import encode, well_formed
from .._core.errors import JournalError
from .._core.events import EVENT_TYPES, Event, Record, RunConfigured, RunInputsRead, Skipped
from .._secrets.masking import mask_data, may_hold_secret

LARGE = 4096
"""A value of more characters than this is stored once, by hash."""
_REPEATED = (RunConfigured, RunInputsRead)
_UNMASKED_FIELDS = {"status", "kind", "cause", "replay", "point", "trouble", "key", "code"}
"""Fields that are never masked, so that a password such as "interrupted" cannot change them."""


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


@functools.cache
def _pydantic(event_type: str) -> TypeAdapter[Event]:
    return TypeAdapter(EVENT_TYPES[event_type])


def encode_row(stream: str, seq: int, micros: int, epoch: int, event: Event) -> tuple[Record, Row]:
    """Encode an event as a row, with its secrets masked.

    Also returns the record that decoding the row would give.
    """
    fields = _pydantic(event.TYPE).serializer.to_python(event, exclude_defaults=True)
    if isinstance(event, e.ChunksListed | e.ChunksStored):  # checked for secrets before encoding
        text = f'"{fields.pop("data")}"' if event.VALUE else None
        row = Row(stream, seq, micros, epoch, event.TYPE, event.VERSION, encode(fields), text)
        return Record(stream, seq, micros / 1e6, epoch, event), row
    value, stored_value = None, None
    if event.VALUE in fields:
        value = encode(fields.pop(event.VALUE))
        stored_value = _storable(value, forms=not _is_written_by_a_model(event))
    data = encode(fields)
    stored_data = _storable(data, but=_UNMASKED_FIELDS)
    # Settings repeat in every run, so they are shared whatever their size.
    shared = stored_value and (len(stored_value) > LARGE or isinstance(event, _REPEATED))
    digest = hashlib.sha256(stored_value.encode()).hexdigest() if stored_value and shared else None
    row = Row(
        stream, seq, micros, epoch, event.TYPE, event.VERSION, stored_data, stored_value, digest
    )
    if (stored_data, stored_value) != (data, value):
        return decode_row(row), row
    return Record(stream, seq, micros / 1e6, epoch, event), row


def as_data(event: Event) -> dict[str, Any]:
    """A copy of all the event's fields, as JSON data."""
    data: dict[str, Any] = json.loads(encode(_pydantic(event.TYPE).dump_python(event)))
    return data


def checksum(pos: int, row: Row) -> int:
    """The checksum of one row, which finds the intact rows in a block that fails DuckDB's check."""
    return zlib.crc32("\n".join(map(str, (pos, *row))).encode(errors="replace"))


def _is_written_by_a_model(event: Event) -> bool:
    """Whether the event's value is model output, in which only known secrets are masked.

    A model never receives a secret. So text that looks like a password in its output is invented,
    and the tool that the model calls needs that text.
    """
    match event:
        case e.StepPlanned():
            return event.kind in ("tool", "undo")
        case e.StepEnded():
            return isinstance(event.output, dict) and event.output.keys() >= {"text", "calls"}
    return isinstance(event, e.ReplyStreamed | e.RunEnded | e.GateOpened | e.GateApproved)


def _storable(text: str, *, forms: bool = True, but: Collection[str] = ()) -> str:
    """Mask the secrets in the JSON `text`, except in the fields that `but` names."""
    text = well_formed(text)
    if not may_hold_secret(text, forms=forms):
        return text
    data = json.loads(text)
    masked = mask_data(data, forms=forms)
    for name in but:
        if name in data:
            masked[name] = data[name]
    return text if masked == data else encode(masked)


def is_known(event_type: str, version: int) -> bool:
    return event_type in EVENT_TYPES and version <= EVENT_TYPES[event_type].VERSION


@functools.cache
def _reader(event_type: str, version: int) -> Callable[[str, str | None], Event]:
    if not is_known(event_type, version):
        return lambda data, value: Skipped()
    validate, field = _pydantic(event_type).validator.validate_json, EVENT_TYPES[event_type].VALUE

    def read(data: str, value: str | None) -> Event:
        text = data if value is None or field is None else f'{data[:-1]},"{field}":{value}}}'
        try:
            event: Event = validate(text)
        except ValidationError:
            # This is slower, but it accepts deeper nesting.
            event = _pydantic(event_type).validate_python(json.loads(text))
        return event

    return read


def decode_rows(rows: list[tuple[Any, ...]]) -> list[Record]:
    """Equivalent to calling `decode_row` on each row, in two thirds of the time."""
    try:
        return [
            tuple.__new__(Record, (stream, seq, at / 1e6, epoch, _reader(kind, v)(data, value)))
            for stream, seq, at, epoch, kind, v, data, value, _ in rows
        ]
    except (ValueError, TypeError):
        return list(map(decode_row, rows))


def decode_row(row: tuple[Any, ...]) -> Record:
    """Decode the fields of a `Row`. An unknown event type gets here only if it is skippable."""
    stream, seq, micros, epoch, event_type, version, data, value, _ = row
    try:
        return Record(stream, seq, micros / 1e6, epoch, _reader(event_type, version)(data, value))
    except (ValueError, TypeError) as error:
        detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise JournalError(
            f"Event {seq} of stream {stream} ({event_type}) cannot be read: {detail}. "
            "Nothing was written. Restore the journal from a copy."
        ) from error
