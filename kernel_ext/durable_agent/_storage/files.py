"""File operations that a kill cannot leave half done."""

import contextlib
import errno
import functools
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from .duckdb.lock import sidecar

Signature = tuple[tuple[int, int, int] | None, ...]


@functools.lru_cache(maxsize=64)
def wal_of(database: Path) -> Path:
    return database.with_name(database.name + ".wal")


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def signature(journal: Path) -> Signature:
    """Changes when anyone writes to the journal, and needs no lock."""

    def of(path: Path) -> tuple[int, int, int] | None:
        try:
            stat = path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns

    return of(journal), of(wal_of(journal))


def put_in_place(draft: Path, journal: Path) -> None:
    _sync(draft)
    draft.replace(journal)
    _sync_folder(journal.parent)


def move(journal: Path, target: Path) -> None:
    """At every moment, one of the two names has the whole journal."""
    clear_remains(target)
    try:
        put_in_place(journal, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        draft = sidecar(target, "draft")
        put_in_place(Path(shutil.copy(journal, draft)), target)
        journal.unlink()


@contextlib.contextmanager
def safety_copy(journal: Path) -> Iterator[None]:
    """Keep a copy of the file and its WAL for as long as a checkpoint takes.

    A checkpoint rewrites a live block in place, so a kill inside one can leave a file that will
    not open. The copy counts from the moment its folder has its name, and no longer.
    """
    draft, copy = sidecar(journal, "copying"), _copy_of(journal)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        _overwrite(journal, draft / "file")
        _overwrite(wal_of(journal), draft / "wal")
        _sync_folder(draft)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    draft.rename(copy)
    _sync_folder(journal.parent)
    yield
    _discard(copy, journal)


def undo_torn_checkpoint(journal: Path) -> None:
    """Put back the safety copy of a checkpoint that did not end."""
    copy = _copy_of(journal)
    if not _has_own_copy(journal):
        _set_copy_aside(journal)
    else:
        # It is most likely torn, but a user may have put it there.
        with contextlib.suppress(OSError):
            shutil.copyfile(journal, sidecar(journal, "torn"))
        _overwrite(copy / "file", journal)
        _overwrite(copy / "wal", wal_of(journal))
        _discard(copy, journal)


def clear_remains(journal: Path) -> None:
    """Before a deleted journal's name is used again, move what belonged to it out of the way."""
    _set_copy_aside(journal)
    set_wal_aside(journal)


def set_wal_aside(journal: Path) -> None:
    if wal_of(journal).exists():
        wal_of(journal).replace(sidecar(journal, "orphaned-wal"))


def copy_as_it_would_open(journal: Path, target: Path) -> None:
    safe = _copy_of(journal)
    file, wal = (
        (safe / "file", safe / "wal") if _has_own_copy(journal) else (journal, wal_of(journal))
    )
    shutil.copyfile(file, target)
    if wal.exists():
        shutil.copyfile(wal, wal_of(target))


def copy_while_in_use(journal: Path, target: Path, patience: float) -> bool:
    """Without its lock, which a call in flight may hold for long. False if it kept changing."""
    draft, deadline = sidecar(target, "draft"), time.monotonic() + patience
    while time.monotonic() < deadline:
        before = signature(journal)
        wal_of(draft).unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):  # a checkpoint has just ended
            copy_as_it_would_open(journal, draft)
            if signature(journal) == before:
                target.unlink(missing_ok=True)
                clear_remains(target)
                if wal_of(draft).exists():
                    put_in_place(wal_of(draft), wal_of(target))
                put_in_place(draft, target)
                return True
    return False


def _copy_of(journal: Path) -> Path:
    return sidecar(journal, "copy")


def _has_own_copy(journal: Path) -> bool:
    """A file's first page has an id of DuckDB's, and no checkpoint writes there.

    Restoring writes the same page, so a kill in the middle of that leaves this true as well.
    """

    def first_page(path: Path) -> bytes:
        with path.open("rb") as file:
            return file.read(4096)

    copy = _copy_of(journal) / "file"
    return copy.exists() and first_page(copy).startswith(first_page(journal))


def _set_copy_aside(journal: Path) -> None:
    if _copy_of(journal).exists():
        shutil.rmtree(sidecar(journal, "orphaned-copy"), ignore_errors=True)
        _copy_of(journal).rename(sidecar(journal, "orphaned-copy"))


def erase_leftovers(journal: Path) -> None:
    """They may hold what a purge is to erase."""
    for name in ("orphaned-copy", "copying"):
        shutil.rmtree(sidecar(journal, name), ignore_errors=True)
    for name in ("orphaned-wal", "torn"):
        sidecar(journal, name).unlink(missing_ok=True)


def _discard(copy: Path, journal: Path) -> None:
    spent = sidecar(journal, "copying")
    shutil.rmtree(spent, ignore_errors=True)
    copy.rename(spent)
    _sync_folder(journal.parent)
    shutil.rmtree(spent, ignore_errors=True)


def _overwrite(source: Path, target: Path) -> None:
    shutil.copyfile(source, target)
    _sync(target)


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
