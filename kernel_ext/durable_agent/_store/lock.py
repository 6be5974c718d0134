"""The lock beside a journal, which says who holds it.

DuckDB's own lock is not enough: POSIX drops it as soon as anything in the process opens and
closes the file, after which a second writer would lose commits without a sign.
"""

import contextlib
import functools
import os
from pathlib import Path

from filelock import FileLock, Timeout

from .._core.errors import JournalBusy


@functools.lru_cache(maxsize=256)
def sidecar(journal: Path, suffix: str) -> Path:
    return journal.with_name(f".{journal.name}.{suffix}")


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
        try:
            self._lock.acquire(timeout=patience)
        except Timeout:
            other = "another process"
            with contextlib.suppress(OSError):
                other = self._holder.read_text("utf-8", "replace") or other
            raise busy(self._journal, other) from None
        with contextlib.suppress(OSError):
            self._holder.write_text(f"{holder} (pid {os.getpid()})", "utf-8", "replace")

    def release(self, *, remove: bool = False) -> None:
        """`remove` leaves no trace beside a file that turned out not to be a journal."""
        with contextlib.suppress(OSError):
            self._holder.unlink()
        self._lock.release()
        if remove:
            with contextlib.suppress(OSError):
                Path(self._lock.lock_file).unlink()
