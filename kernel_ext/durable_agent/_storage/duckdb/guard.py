"""A file lock that keeps other DuckDB connections out of an attached journal.

DuckDB's own lock belongs to the process, and is lost when any code in the process closes the file,
as `shutil.copy` does. On Linux, the guard replaces it with a lock that belongs to one file
descriptor.
"""

import contextlib
import os
import struct
import sys
from pathlib import Path

from .lock import busy

_descriptors: set[int] = set()


class Guard:
    def __init__(self) -> None:
        self._descriptor: int | None = None
        self.held = False
        """Whether this process can open and close the attached file without losing the lock."""

    def take(self, path: Path) -> None:
        if sys.platform != "linux":
            return
        import fcntl

        self._descriptor = os.open(path, os.O_RDWR)
        _descriptors.add(self._descriptor)
        whole_file = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
            fcntl.fcntl(self._descriptor, fcntl.F_OFD_SETLK, whole_file)
            self.held = True
        except BlockingIOError:
            self.drop()
            raise busy(path, "another program") from None
        except OSError:
            # This file system has no descriptor locks, so restore DuckDB's own lock.
            with contextlib.suppress(OSError):
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def drop(self) -> None:
        descriptor, self._descriptor, self.held = self._descriptor, None, False
        if descriptor in _descriptors:
            _descriptors.remove(descriptor)
            os.close(descriptor)


def _after_fork() -> None:
    """Close inherited descriptors, or the child would keep the lock after we release it."""
    while _descriptors:
        os.close(_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
