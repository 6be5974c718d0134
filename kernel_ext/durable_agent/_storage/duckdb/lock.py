"""The hidden folder beside a journal, and the lock file in it, with the name of the lock's holder.

DuckDB's own lock is not enough. POSIX drops it when any code in the process opens and closes the
file, and a second writer could then lose commits silently.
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
    """The path of the journal's hidden folder.

    Earlier releases lock a file at this path. They cannot lock a folder, so they never open the
    journal.
    """
    return journal.with_name(f".{journal.name}.lock")


@functools.lru_cache(maxsize=256)
def sidecar(journal: Path, name: str) -> Path:
    return folder_of(journal) / name


def make_folder(journal: Path, timeout: float = 0) -> None:
    """Create the hidden folder. Raises `JournalBusy` if an earlier release has the lock."""
    folder = folder_of(journal)
    while not folder.is_dir():
        if folder.exists():
            _take_from_earlier_release(journal, timeout)
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")


def _take_from_earlier_release(journal: Path, timeout: float) -> None:
    try:
        lock = FileLock(folder_of(journal), timeout=timeout, poll_interval=0.02)
        with lock, contextlib.suppress(PermissionError):  # Windows deletes it on release
            folder_of(journal).unlink(missing_ok=True)
    except Timeout:
        raise busy(journal, _holder_in(journal.with_name(f".{journal.name}.holder"))) from None
    except OSError:
        if not folder_of(journal).is_dir():  # unless another process has just done this
            raise


def _gather_earlier_files(journal: Path) -> None:
    """Move the files that earlier releases kept beside the journal into the hidden folder.

    The mark is moved last, so its absence shows that all the files have been moved.
    """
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
    """The id of the process that last recorded itself as the lock's holder."""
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

    def acquire(self, holder: str, timeout: float) -> None:
        make_folder(self._journal, timeout)
        try:
            self._lock.acquire(timeout=timeout)
        except Timeout:
            raise busy(self._journal, _holder_in(self._holder)) from None
        _gather_earlier_files(self._journal)
        with contextlib.suppress(OSError):
            self._holder.write_text(f"{holder} (pid {os.getpid()})", "utf-8", "replace")

    def release(self, *, remove: bool = False) -> None:
        """With `remove`, also delete the hidden folder if it has nothing but the lock's files.

        This leaves no trace beside a file that turned out not to be a journal.
        """
        with contextlib.suppress(OSError):
            self._holder.unlink()
        self._lock.release()
        if remove:
            with contextlib.suppress(OSError):
                folder = folder_of(self._journal)
                if {file.name for file in folder.iterdir()} <= {"lock", ".gitignore"}:
                    shutil.rmtree(folder)
