"""Changes many files of the user's folder, so that a kill leaves all of them changed or none.

The new files are first written to a hidden folder, and then a list of moves. Whoever next reads the
user's folder makes the moves that remain.
"""

import contextlib
import errno
import json
import os
import shutil
import threading
from collections.abc import Iterable
from pathlib import Path

from .._storage.duckdb.files import put_in_place
from .entries import is_plain_path

NAME = ".durable-agent-apply"

lock = threading.RLock()


class Staging:
    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, root / NAME
        self._moves: list[tuple[str, str, list[int] | None]] = []
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()

    def add(self, path: str, action: str) -> None:
        """`action` is "remove" or "folder"."""
        target = self._root / path
        above = next(each for each in target.parents if each.is_dir())
        if not os.access(above, os.W_OK | os.X_OK):
            raise OSError(errno.EACCES, "its folder is read-only", str(target))
        if above.stat().st_dev != self._folder.stat().st_dev:
            raise OSError(errno.EXDEV, "it is on another disk than the rest", str(target))
        self._moves.append((path, action, _version(self._root / path)))

    def add_file(self, path: str, blocks: Iterable[bytes], *, is_program: bool) -> None:
        draft, target = self._folder / str(len(self._moves)), self._root / path
        self.add(path, "file")
        with draft.open("xb") as file:
            file.writelines(blocks)
            file.flush()
            os.fsync(file.fileno())
        mode = (target if target.is_file() else draft).stat().st_mode & 0o777
        if is_program != bool(mode & 0o100):
            mode = mode | (mode & 0o444) >> 2 if is_program else mode & ~0o111
        draft.chmod(mode)

    def commit(self) -> None:
        (draft := self._folder / "draft").write_text(json.dumps(self._moves), "ascii")
        put_in_place(draft, self._folder / "moves")
        finish(self._root)

    def discard(self) -> None:
        if not (self._folder / "moves").exists():
            shutil.rmtree(self._folder, ignore_errors=True)


def _version(path: Path) -> list[int] | None:
    """None unless the path is a file or a link."""
    if not os.path.lexists(path) or (path.is_dir() and not path.is_symlink()):
        return None
    facts = path.lstat()
    return [facts.st_ino, facts.st_size, facts.st_mtime_ns]


def finish(root: Path) -> None:
    """Make the moves that have been committed. A file that has changed since is left alone."""
    folder = root / NAME
    if folder.is_symlink() or not (folder / "moves").exists():
        return
    for number, (path, action, version) in enumerate(json.loads((folder / "moves").read_bytes())):
        target, draft = root / path, folder / str(number)
        is_inside = is_plain_path(path) and target.parent.resolve() == target.parent
        if not is_inside or any(part.startswith(".") for part in path.split("/")):
            continue
        if _version(target) not in (version, None):
            continue
        if action == "file" and draft.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)
        elif action == "folder":
            target.mkdir(parents=True, exist_ok=True)
        elif action == "remove" and _version(target):
            target.unlink()
        elif action == "remove":
            with contextlib.suppress(OSError):
                target.rmdir()
    (folder / "moves").unlink()
    shutil.rmtree(folder)
