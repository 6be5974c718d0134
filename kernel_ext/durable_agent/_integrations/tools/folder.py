"""Confines a file tool to one folder, and keeps it away from hidden files and journals."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from ..._client.engines import engines
from ..._core.data import shorten
from ..._core.errors import InvalidInput
from ..._storage.duckdb.files import wal_of
from ..._storage.duckdb.lock import folder_of


def folder_path(folder: object) -> Path:
    """Check a folder's path, and make it absolute so that a later `%cd` does not change it."""
    if not isinstance(folder, str | os.PathLike) or not str(folder).strip() or "\0" in str(folder):
        raise InvalidInput(f'Give the path of a folder, such as "data" or ".", not {folder!r}.')
    path = Path(folder).expanduser().resolve()
    if path.exists() and not path.is_dir():
        raise InvalidInput(f"{path} is a file. Give the folder that it is in.")
    return path


@dataclass(frozen=True)
class Folder:
    root: Path

    def find(self, path: str) -> Path:
        """Resolve a model's path, following links and `..`. Raise if the result is not allowed."""
        try:
            found = (self.root / path).resolve()
        except (OSError, RuntimeError, ValueError):
            raise InvalidInput(f"{shorten(path)!r} is not a usable path. Give another.") from None
        if why := self._refusal(found):
            raise InvalidInput(f"{shorten(path)!r} {why}.")
        return found

    def allows(self, path: Path) -> bool:
        try:
            self.find(str(path))
        except InvalidInput:
            return False
        return True

    def name_of(self, found: Path) -> str:
        return found.relative_to(self.root).as_posix()

    def _refusal(self, found: Path) -> str | None:
        if not found.is_relative_to(self.root):
            return "is outside this tool's folder. Give a path inside it, relative to it"
        # This covers .env, .git and .ssh, and the locks and safety copies beside a journal.
        if any(part.startswith(".") for part in found.relative_to(self.root).parts):
            return "is hidden, and hidden files often hold keys. Use a name with no leading dot"
        if found != self.root and belongs_to_a_journal(found):
            return "is a journal or another database, which this tool never opens. Use another file"
        return None


def belongs_to_a_journal(path: Path) -> bool:
    """Decide without opening the file, because closing a journal's file can release its lock."""
    database = path.with_suffix("") if path.suffix.lower() == ".wal" else path
    if database.suffix.lower() == ".duckdb" or os.path.lexists(folder_of(database)):
        return True
    for file in (engine.path for engine in engines() if isinstance(engine.path, Path)):
        for own in (file, wal_of(file)):
            with contextlib.suppress(OSError):
                if path == own or path.samefile(own):  # a hard link can have any name
                    return True
    return False
