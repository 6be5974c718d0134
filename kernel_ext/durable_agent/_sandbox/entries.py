"""`Entry`: one file or variable of a snapshot. Its bytes are stored in chunks, named by hash."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

CHUNK = 256 * 1024
"""The size of a chunk. Appending to a large file stores at most this much again."""
MOST_ENTRIES = 200_000
LONGEST_TEXT = 4096

Bytes = bytes | bytearray | memoryview
Put = Callable[[Bytes], str]
"""Stores a chunk, and returns its id."""
Get = Callable[[str], bytes]

FILE_KINDS = ("file", "program", "folder", "link")
VARIABLE_KINDS = ("value", "lost")


class Malformed(Exception):
    """Data from a sandbox, or from an imported snapshot, does not have the expected form."""


class Entry(NamedTuple):
    kind: str
    """A `program` is an executable file. A `lost` variable could not be saved."""
    size: int = 0
    data: str = ""
    """The id of a small file's only chunk. Otherwise, the id of a JSON list of lists of ids."""
    note: str = ""
    """A link's target, or a variable's description."""
    mark: str = ""
    """A hash of one variable alone. Variables that share an object also share their `data`."""

    @property
    def is_file(self) -> bool:
        return self.kind in ("file", "program")


FOLDER = Entry("folder")

Changes = dict[str, Entry | None]
"""New entries by name. None removes the entry."""


def id_of(chunk: Bytes) -> str:
    return hashlib.sha256(chunk).hexdigest()


def changes_between(old: Mapping[str, Entry], new: Mapping[str, Entry]) -> Changes:
    changed: Changes = {name: entry for name, entry in new.items() if old.get(name) != entry}
    return changed | dict.fromkeys(old.keys() - new.keys())


def store_file(blocks: Iterable[Bytes], put: Put, kind: str = "file") -> Entry:
    ids, rest, size = [], bytearray(), 0
    for block in blocks:
        rest += block
        size += len(block)
        while len(rest) > CHUNK:
            ids.append(put(rest[:CHUNK]))
            del rest[:CHUNK]
    ids.append(put(rest))
    return Entry(kind, size, ids[0] if size <= CHUNK else put(json.dumps([ids]).encode()))


def store_parts(parts: Iterable[memoryview], put: Put) -> str:
    """Store a value's parts. Each starts a new chunk, so one that grows does not move the rest."""
    ids = [[put(part[at : at + CHUNK]) for at in range(0, len(part), CHUNK)] for part in parts]
    return put(json.dumps(ids).encode())


def parts_of(entry: Entry, get: Get) -> list[list[str]]:
    """The ids of the chunks of each part of a value. A file has one part."""
    if entry.kind != "value" and entry.size <= CHUNK:
        return [[entry.data]] if entry.is_file else []
    parts = parsed(get(entry.data))
    if not (isinstance(parts, list) and all(isinstance(part, list) for part in parts)):
        raise Malformed("a list of chunks is not a list")
    if not all(isinstance(each, str) for part in parts for each in part):
        raise Malformed("a chunk's id is not text")
    return parts


def chunks_of(entry: Entry, get: Get) -> Iterator[bytes]:
    left = entry.size
    for each in (each for part in parts_of(entry, get) for each in part):
        left -= len(chunk := get(each))
        if left < 0:
            break
        yield chunk
    if left:
        raise Malformed("an entry's size differs from that of its chunks")


def parsed(data: Bytes) -> Any:
    try:
        return json.loads(bytes(data))
    except (ValueError, RecursionError):
        raise Malformed("it is not JSON") from None


def checked_entry(given: object) -> Entry:
    match given:
        case [str(kind), int(size), str(data), str(note), str(mark)]:
            is_short = len(data) + len(note) + len(mark) <= LONGEST_TEXT + 200
            if kind in (*FILE_KINDS, *VARIABLE_KINDS) and size >= 0 and is_short:
                return Entry(kind, size, data, note, mark)
    raise Malformed("an entry has other fields than expected")


def is_plain_path(path: str) -> bool:
    """Whether a path is relative, and names something inside its folder if no link is followed."""
    is_usable = "\0" not in path and len(path) <= LONGEST_TEXT
    return is_usable and {"", ".", ".."}.isdisjoint(path.split("/"))


def parents_of(path: str) -> list[str]:
    """The folders above a path, outermost first."""
    return [path[:at] for at, character in enumerate(path) if character == "/"]
