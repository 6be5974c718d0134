"""Encodes a commit as an entry (one line of JSON for a `Store`), and decodes it again."""

import json
import zlib
from collections.abc import Container, MutableMapping, Sequence
from typing import NamedTuple

from ..rows import Row

FORMAT = 1


class Entry(NamedTuple):
    journal: str
    purges: int
    """The number of times that all entries were replaced. It distinguishes a purge from a loss."""
    number: int
    rows: Sequence[Row]
    skippable: Container[tuple[str, int]] = ()
    """The types and versions that a later release has marked as safe to skip."""


class NewerFormat(Exception):
    pass


def _with_checksum(body: str) -> str:
    return f'{body},"checksum":"{zlib.crc32(body.encode(errors="replace")):08x}"}}'


def write(entry: Entry, stored: Container[str]) -> str:
    """Encode an entry. A value that is in `stored` or in an earlier row is written as its hash."""
    rows, here = [], set()
    for row in entry.rows:
        repeats = row.hash and (row.hash in stored or row.hash in here)
        rows.append(row._replace(value=None) if repeats else row)
        here.add(row.hash)
    fields = {"format": FORMAT, **entry._asdict(), "rows": rows}
    return _with_checksum(json.dumps(fields, separators=(",", ":"))[:-1])


def read(text: str, values: MutableMapping[str, str]) -> Entry | None:
    """Decode an entry, and add its hashed values to `values`. Returns None if it is damaged."""
    try:
        fields = json.loads(text)
        if fields["format"] > FORMAT:
            raise NewerFormat
        if text != _with_checksum(text.rpartition(',"checksum":')[0]):
            return None
        rows = [Row(*row) for row in fields["rows"]]
        values.update((row.hash, row.value) for row in rows if row.hash and row.value)
        rows = [row._replace(value=values[row.hash]) if row.hash else row for row in rows]
        skippable = {(kind, version) for kind, version in fields["skippable"]}
        return Entry(fields["journal"], fields["purges"], fields["number"], rows, skippable)
    except (ValueError, TypeError, KeyError):
        return None
