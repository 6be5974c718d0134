"""Marks: small files outside a journal that record its last position, to detect lost events.

A journal that has lost its latest events still looks valid by itself. A mark is written after its
commit, so it can be behind the journal but never ahead of it.
"""

import contextlib
import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..._core.data import digest
from ..._records import folder
from .lock import sidecar

WIDTH = 192
"""The fixed size of a mark, so that one write replaces it, even on a full disk."""


class Mark(NamedTuple):
    journal: str
    pos: int
    micros: int
    """The time of the last row, which is at position `pos`."""
    gaps: int
    """The number of positions before `pos` whose rows were purged."""
    file: str
    """The main file's size and modification time. While they match, no scan is needed."""
    has_effects: bool = True
    """Whether any call with an effect has begun. Marks of earlier releases lack this field."""


def file_stamp(journal: Path) -> str:
    stat = journal.stat()
    return f"{stat.st_size}:{stat.st_mtime_ns}"


def _users_copy(journal: Path) -> Path:
    return folder.place("marks", digest(str(journal)))


def beside(journal: Path) -> Mark | None:
    return _read(sidecar(journal, "mark"))


def remembered(journal: Path) -> Mark | None:
    """The mark in the user's records, which git does not roll back with the journal's folder."""
    return _read(_users_copy(journal))


def last_known(journal: Path) -> Mark | None:
    """The last mark of a journal that no longer exists.

    Returns None for a temporary folder that was created again after the mark was written.
    """
    if mark := beside(journal):
        return mark
    with contextlib.suppress(OSError):
        if journal.is_relative_to(Path(tempfile.gettempdir()).resolve()):
            written = _users_copy(journal).stat().st_mtime_ns
            if all(each.lstat().st_ctime_ns > written for each in journal.parent.iterdir()):
                return None
    return remembered(journal)


def _read(path: Path) -> Mark | None:
    try:
        return Mark(*json.loads(path.read_bytes())[: len(Mark._fields)])
    except (OSError, ValueError, TypeError, KeyError):
        return None


def write(journal: Path, mark: Mark, *, remember: bool = False) -> None:
    text = json.dumps(mark).ljust(WIDTH).encode()
    paths = [sidecar(journal, "mark")]
    if remember:
        paths.append(_users_copy(journal))
    for path in paths:
        with contextlib.suppress(OSError):
            if remember:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
            try:
                os.write(descriptor, text)
            finally:
                os.close(descriptor)


def erase(journal: Path) -> None:
    for path in (sidecar(journal, "mark"), _users_copy(journal)):
        with contextlib.suppress(OSError):
            path.unlink()
