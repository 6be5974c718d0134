"""A commit as the line of JSON that a store is given, and back."""

import json
import zlib
from collections.abc import Container, MutableMapping, Sequence
from typing import NamedTuple

from ..rows import Row

FORMAT = 1


class Entry(NamedTuple):
    journal: str
    purges: int
    """How often the entries had been replaced, which tells a purge from a loss."""
    number: int
    rows: Sequence[Row]
    skippable: Container[tuple[str, int]] = ()
    """The types and versions that a later release has marked as safe to skip."""


class NewerFormat(Exception):
    pass


def _sealed(body: str) -> str:
    return f'{body},"checksum":"{zlib.crc32(body.encode(errors="replace")):08x}"}}'


def write(entry: Entry, stored: Container[str]) -> str:
    """A value that is `stored`, or that an earlier row has, is given by its hash alone."""
    rows, here = [], set()
    for row in entry.rows:
        repeats = row.hash and (row.hash in stored or row.hash in here)
        rows.append(row._replace(value=None) if repeats else row)
        here.add(row.hash)
    fields = {"format": FORMAT, **entry._asdict(), "rows": rows}
    return _sealed(json.dumps(fields, separators=(",", ":"))[:-1])


def read(text: str, values: MutableMapping[str, str]) -> Entry | None:
    """None if it is not what was written. `values` gains those that it holds."""
    try:
        fields = json.loads(text)
        if fields["format"] > FORMAT:
            raise NewerFormat
        if text != _sealed(text.rpartition(',"checksum":')[0]):
            return None
        rows = [Row(*row) for row in fields["rows"]]
        values.update((row.hash, row.value) for row in rows if row.hash and row.value)
        rows = [row._replace(value=values[row.hash]) if row.hash else row for row in rows]
        skippable = {(kind, version) for kind, version in fields["skippable"]}
        return Entry(fields["journal"], fields["purges"], fields["number"], rows, skippable)
    except (ValueError, TypeError, KeyError):
        return None
