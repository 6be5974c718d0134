"""Finds the files that a call has changed, usually without looking at the others."""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from inotify_simple import INotify, flags

from .. import folders
from ..entries import Bytes, Changes, Entry, Put, changes_between, store_file

_IN_PLACE = flags.CREATE | flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
_ELSEWHERE = flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO


class _Scanner(folders.Scanner):
    def admits(self, path: str, facts: os.stat_result) -> bool:
        """A snapshot keeps no permissions, so those that would hide a file are taken back."""
        needed = stat.S_IRWXU if stat.S_ISDIR(facts.st_mode) else stat.S_IRUSR
        if facts.st_mode & needed != needed:
            Path(self.root, path).chmod(facts.st_mode | needed)
        return True


class Files:
    def __init__(self, root: str) -> None:
        room = os.statvfs(root)
        self._root, self._entries = root, dict[str, Entry]()
        self._scanner = _Scanner(root, room.f_blocks * room.f_frsize, settled=0)
        self._inotify: INotify | None = None
        self._watched: dict[int, str] = {}

    def load(self, changes: Changes, read: Callable[[Entry], Iterable[Bytes]]) -> None:
        folders.write(self._root, changes, read, self._entries)
        self._scanner.adopt(changes)
        self._entries = {path: each for path, each in (self._entries | changes).items() if each}
        self._watch()

    def save(self, put: Put) -> Changes:
        def read(path: str, kind: str) -> Entry:
            return store_file(folders.blocks_of(f"{self._root}/{path}"), put, kind)

        if not os.access(self._root, os.R_OK | os.W_OK | os.X_OK):
            Path(self._root).chmod(0o755)
        written, is_all = self._written()
        self._scanner.forget(written)
        facts = self._plain_files(written or ()) if is_all else None
        if facts is None:
            entries = self._scanner.scan(read)
            changes, self._entries = changes_between(self._entries, entries), entries
            self._watch()
            return changes
        found = {path: self._scanner.entry_of(path, each, read) for path, each in facts.items()}
        new = {
            path: each for path, each in found.items() if each and each != self._entries.get(path)
        }
        self._entries |= new
        return {**new}

    def _plain_files(self, paths: Iterable[str]) -> dict[str, os.stat_result] | None:
        """None unless all are ordinary files. A file with two names changes under both."""
        with contextlib.suppress(OSError):
            found = {path: os.lstat(f"{self._root}/{path}") for path in paths}
            is_plain = (stat.S_ISREG(f.st_mode) and f.st_nlink == 1 for f in found.values())
            is_readable = (f.st_mode & stat.S_IRUSR for f in found.values())
            is_small = (f.st_size <= f.st_blocks * 512 for f in found.values())
            if all(is_plain) and all(is_readable) and all(is_small):
                return found
        return None

    def _written(self) -> tuple[set[str] | None, bool]:
        """The files that may have been written (None if any may), and whether nothing else changed.

        Timestamps alone are not enough: writing to a mapped file in memory need not change them.
        """
        events = self._inotify.read(timeout=0) if self._inotify else None
        if events is None or any(event.mask & flags.Q_OVERFLOW for event in events):
            return None, False
        written = {self._watched.get(event.wd, "") + event.name for event in events if event.name}
        written.update(self._still_open())
        return written, not any(event.mask & ~_IN_PLACE for event in events)

    def _still_open(self) -> Iterator[str]:
        """The files that this process can still write to. Linux reports them when they close."""
        maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
        yield from re.findall(rf" rw.s \S+ \S+ \S+ +{re.escape(self._root)}/(.+)", maps)
        for link in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(OSError, ValueError):
                if link.lstat().st_mode & stat.S_IWUSR:
                    yield str(link.readlink().relative_to(self._root))

    def _watch(self) -> None:
        """Watch every folder from now on. If Linux has no room for that, all files are read."""
        paths = ["", *(f"{path}/" for path, each in self._entries.items() if each.kind == "folder")]
        try:
            self._inotify = inotify = self._inotify or INotify()
            mask = _IN_PLACE | _ELSEWHERE
            self._watched = {inotify.add_watch(f"{self._root}/{p}", mask): p for p in paths}
            inotify.read(timeout=0)
        except OSError:
            self._inotify = None
