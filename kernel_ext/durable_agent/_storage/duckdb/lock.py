"""The hidden folder beside a journal, and the lock in it, which says who holds it.

DuckDB's own lock is not enough: POSIX drops it as soon as anything in the process opens and
closes the file, after which a second writer would lose commits without a sign.
"""

import contextlib
import functools
import os
import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from ..._core.errors import JournalBusy

_EARLIER_FILES = ("copy", "torn", "orphaned-wal", "orphaned-copy", "copying", "holder", "mark")


def folder_of(journal: Path) -> Path:
    """Earlier releases lock a file of this name. They cannot, so they never open the journal."""
    return journal.with_name(f".{journal.name}.lock")


@functools.lru_cache(maxsize=256)
def sidecar(journal: Path, name: str) -> Path:
    return folder_of(journal) / name


def make_folder(journal: Path, patience: float = 0) -> None:
    """Raises `JournalBusy` while an earlier release has the journal."""
    folder = folder_of(journal)
    while not folder.is_dir():
        if folder.exists():
            _take_from_earlier_release(journal, patience)
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")


def _take_from_earlier_release(journal: Path, patience: float) -> None:
    try:
        lock = FileLock(folder_of(journal), timeout=patience, poll_interval=0.02)
        with lock, contextlib.suppress(PermissionError):  # Windows removes it as it is let go
            folder_of(journal).unlink(missing_ok=True)
    except Timeout:
        raise busy(journal, _holder_in(journal.with_name(f".{journal.name}.holder"))) from None
    except OSError:
        if not folder_of(journal).is_dir():  # unless another process has just done this
            raise


def _gather_earlier_files(journal: Path) -> None:
    """Earlier releases kept them beside the journal. The mark goes last, to show that all have."""
    if journal.with_name(f".{journal.name}.mark").exists():
        for name in _EARLIER_FILES:
            with contextlib.suppress(OSError):
                journal.with_name(f".{journal.name}.{name}").replace(sidecar(journal, name))


def _holder_in(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text("utf-8", "replace") or "another process"
    return "another process"


def busy(journal: Path, holder: str) -> JournalBusy:
    return JournalBusy(
        f"{journal.name} is in use by {holder}. Nothing was written. Wait for it to finish, "
        "or use another file: `%agent journal PATH` in a notebook, or `journal=PATH`."
    )


def holder_of(journal: Path) -> int | None:
    """The id of the process that last said it held the file."""
    with contextlib.suppress(OSError, ValueError):
        return int(sidecar(journal, "holder").read_bytes().rpartition(b"(pid ")[2].rstrip(b")"))
    return None


class JournalLock:
    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._holder = sidecar(journal, "holder")
        self._lock = FileLock(sidecar(journal, "lock"), thread_local=False, poll_interval=0.02)

    @property
    def held(self) -> bool:
        return bool(self._lock.is_locked)

    def acquire(self, holder: str, patience: float) -> None:
        make_folder(self._journal, patience)
        try:
            self._lock.acquire(timeout=patience)
        except Timeout:
            raise busy(self._journal, _holder_in(self._holder)) from None
        _gather_earlier_files(self._journal)
        with contextlib.suppress(OSError):
            self._holder.write_text(f"{holder} (pid {os.getpid()})", "utf-8", "replace")

    def release(self, *, remove: bool = False) -> None:
        """`remove` leaves no trace beside a file that turned out not to be a journal."""
        with contextlib.suppress(OSError):
            self._holder.unlink()
        self._lock.release()
        if remove:
            with contextlib.suppress(OSError):
                folder = folder_of(self._journal)
                if {file.name for file in folder.iterdir()} <= {"lock", ".gitignore"}:
                    shutil.rmtree(folder)
