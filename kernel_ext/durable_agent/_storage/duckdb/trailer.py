"""The trailer: a note after the file's last block, with the position of an event in its WAL.

The trailer reveals a copy that was made without the WAL, wherever that copy is opened. DuckDB reads
only whole blocks, so it never sees the trailer. Storing the position in a table instead would need
a checkpoint, and so a copy of the whole file, before each period of writing.
"""

import os
import re
from pathlib import Path

_PAGE = 4096
_NOTE = re.compile(rb"durable-agent: with its \.wal, this file reaches event (\d{20})\n")


def _end_of_blocks(path: Path) -> int:
    return path.stat().st_size // _PAGE * _PAGE


def read(path: Path) -> int:
    """The position that the journal had reached, or 0 if there is no note."""
    with path.open("rb") as file:
        file.seek(_end_of_blocks(path))
        found = _NOTE.match(file.read())
    return int(found[1]) if found else 0


def reserve(path: Path) -> None:
    if path.stat().st_size % _PAGE == 0:
        write(path, 0, sync=False)


def write(path: Path, pos: int, *, sync: bool = True) -> None:
    with path.open("rb+", buffering=0) as file:
        file.seek(_end_of_blocks(path))
        file.write(b"durable-agent: with its .wal, this file reaches event %020d\n" % pos)
        if sync:
            os.fsync(file.fileno())


def erase(path: Path) -> None:
    if path.stat().st_size % _PAGE:
        os.truncate(path, _end_of_blocks(path))
