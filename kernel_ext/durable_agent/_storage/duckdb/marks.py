"""How far a journal had got, kept outside it: a shorter history looks sound from the inside.

A mark is written after its commit, so it can lag behind the journal, but never lead.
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
"""Every mark is this long, so one write replaces it, and a full disk has room for it."""


class Mark(NamedTuple):
    journal: str
    pos: int
    micros: int
    """The last row, and when it was written."""
    gaps: int
    """How many positions before it were purged."""
    file: str
    """The size and time of the main file. If they are the same, it need not be scanned."""
    has_effects: bool = True
    """Whether it has begun a call with an effect. An earlier release's mark does not say."""


def file_stamp(journal: Path) -> str:
    stat = journal.stat()
    return f"{stat.st_size}:{stat.st_mtime_ns}"


def _users_copy(journal: Path) -> Path:
    return folder.place("marks", digest(str(journal)))


def beside(journal: Path) -> Mark | None:
    return _read(sidecar(journal, "mark"))


def remembered(journal: Path) -> Mark | None:
    """The user's own copy, which git does not roll back together with the folder."""
    return _read(_users_copy(journal))


def last_known(journal: Path) -> Mark | None:
    """Of a journal that is not there. A temporary folder that was made anew has had none."""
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
    for path in (sidecar(journal, "mark"), *([_users_copy(journal)] if remember else ())):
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
