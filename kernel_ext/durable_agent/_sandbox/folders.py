"""Reads a folder into entries, and writes entries into a folder. Neither follows a link.

Paths are plain strings here, because `pathlib` would double the time of a large scan.
"""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from .entries import (
    CHUNK,
    FOLDER,
    MOST_ENTRIES,
    Bytes,
    Entry,
    Malformed,
    is_plain_path,
    parents_of,
)

ReadFile = Callable[[str, str], Entry | None]
"""Given a file's path in the folder and its kind, returns its entry, or None to leave it out."""


class TooMuch(Exception):
    """A folder is past a limit. The message completes a sentence that begins with the folder."""


def blocks_of(path: str) -> Iterator[bytes]:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        yield from iter(lambda: file.read(CHUNK), b"")


class Scanner:
    """Lists a folder again and again, and reads only the files that may have changed."""

    def __init__(self, root: str, most_bytes: int, settled: float) -> None:
        """Timestamps are coarse, so one is trusted only once it is `settled` seconds old."""
        self.root, self._most_bytes, self._settled = root, most_bytes, settled
        self._seen: dict[str, tuple[object, Entry | None]] = {}

    def admits(self, path: str, facts: os.stat_result) -> bool:
        """Whether a file or a folder belongs in the listing. Called before it is opened."""
        return True

    def forget(self, paths: Iterable[str] | None = None) -> None:
        """Read these files again, or all, whatever their timestamps say."""
        for path in list(self._seen) if paths is None else paths:
            self._seen.pop(path, None)

    def adopt(self, entries: Mapping[str, Entry | None]) -> None:
        """Note the entries of files that have just been written, so that they need not be read."""
        for path, entry in entries.items():
            if entry and entry.is_file:
                self._seen[path] = self._version(os.lstat(f"{self.root}/{path}")), entry

    def scan(self, read: ReadFile) -> dict[str, Entry]:
        found = self._walk()
        self.forget(self._seen.keys() - found.keys())
        entries = ((path, self.entry_of(path, found[path], read)) for path in sorted(found))
        return {path: entry for path, entry in entries if entry}

    def _walk(self) -> dict[str, os.stat_result]:
        found, folders, size = dict[str, os.stat_result](), [""], 0
        for folder in folders:
            with (
                contextlib.suppress(FileNotFoundError),
                os.scandir(f"{self.root}/{folder}") as each,
            ):
                for item in each:
                    try:
                        path, facts = folder + item.name, item.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    if not self.admits(path, facts):
                        continue
                    found[path] = facts
                    if stat.S_ISDIR(facts.st_mode):
                        folders.append(f"{path}/")
                    else:
                        size += facts.st_size
                    if len(found) > MOST_ENTRIES or size > self._most_bytes:
                        require_within(len(found), size, self._most_bytes)
        return found

    def entry_of(self, path: str, facts: os.stat_result, read: ReadFile) -> Entry | None:
        """None for what a snapshot cannot hold, such as a socket."""
        if stat.S_ISDIR(facts.st_mode):
            return FOLDER
        if stat.S_ISLNK(facts.st_mode):
            return Entry("link", note=os.readlink(f"{self.root}/{path}"))
        if not stat.S_ISREG(facts.st_mode):
            return None
        version, known = self._version(facts), self._seen.get(path)
        if version is None or known is None or known[0] != version:
            kind = "program" if facts.st_mode & stat.S_IXUSR else "file"
            try:
                known = self._seen[path] = version, read(path, kind)
            except FileNotFoundError:
                return None
        return known[1]

    def _version(self, facts: os.stat_result) -> object:
        if self._settled and time.time() - facts.st_ctime < self._settled:
            return None
        return facts.st_ino, facts.st_size, facts.st_mode, facts.st_mtime_ns, facts.st_ctime_ns


def require_within(count: int, size: int, most_bytes: int) -> None:
    if count > MOST_ENTRIES:
        raise TooMuch(f"has more than {MOST_ENTRIES:,} files and folders")
    if size > most_bytes:
        raise TooMuch(f"has more than {most_bytes / 2**20:,.0f} MB of files")


def files_in(changes: Mapping[str, Entry | None]) -> list[tuple[str, Entry]]:
    """The regular files among the changes, in the order in which `write` asks for their bytes."""
    return sorted((path, entry) for path, entry in changes.items() if entry and entry.is_file)


def write(
    root: str,
    changes: Mapping[str, Entry | None],
    read: Callable[[Entry], Iterable[Bytes]],
    existing: Collection[str] = (),
) -> None:
    """Make changes to a folder that has the paths `existing`.

    Links are made last, and after all folders. So nothing is written through a new link.
    """
    if unusable := next((path for path in changes if not is_plain_path(path)), None):
        raise Malformed(f"the path {unusable[:100]!r} leaves its folder")
    for path in sorted((path for path in changes if path in existing), reverse=True):
        facts, new = os.lstat(f"{root}/{path}"), changes[path]
        # A file is rewritten in place, because code may still have it open.
        if new and new.is_file and stat.S_ISREG(facts.st_mode) and facts.st_nlink == 1:
            os.chmod(f"{root}/{path}", _mode_of(new))
        else:
            remove(f"{root}/{path}")
    kept = {path: entry for path, entry in changes.items() if entry}
    folders = {path.rpartition("/")[0] for path in kept} - {""}
    folders |= {path for path, entry in kept.items() if entry.kind == "folder"}
    for folder in sorted({above for each in folders for above in (*parents_of(each), each)}):
        with contextlib.suppress(FileExistsError):
            os.mkdir(f"{root}/{folder}")
    for path, entry in files_in(changes):
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
        file = os.open(f"{root}/{path}", flags, _mode_of(entry))
        with open(file, "wb", CHUNK) as opened:
            opened.writelines(read(entry))
    for path, entry in kept.items():
        if entry.kind == "link":
            os.symlink(entry.note, f"{root}/{path}")


def _mode_of(entry: Entry) -> int:
    return 0o755 if entry.kind == "program" else 0o644


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def remove_links_that_leave(root: str, entries: Mapping[str, Entry]) -> None:
    """Remove each link that leads out of the folder. That can change where the others lead."""
    links, inside = (
        {f"{root}/{p}" for p, each in entries.items() if each.kind == "link"},
        f"{root}/",
    )
    while leaving := {
        link for link in links if not f"{os.path.realpath(link)}/".startswith(inside)
    }:
        links -= leaving
        for link in leaving:
            os.unlink(link)
