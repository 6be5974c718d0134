"""Keeps other DuckDB connections out of an attached file, whatever this process does meanwhile.

DuckDB's lock belongs to the process, and goes when anything in it closes the file: `shutil.copy`
is enough. On Linux it is swapped for a lock that belongs to one descriptor of ours.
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
        """If so, this process can open the attached file, and not lose the lock."""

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
            # This file system has no such locks, so put DuckDB's own back.
            with contextlib.suppress(OSError):
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def drop(self) -> None:
        descriptor, self._descriptor, self.held = self._descriptor, None, False
        if descriptor in _descriptors:
            _descriptors.remove(descriptor)
            os.close(descriptor)


def _after_fork() -> None:
    """A child that kept its copies would hold the lock after we have let go."""
    while _descriptors:
        os.close(_descriptors.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
