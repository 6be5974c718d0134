"""Which journal was last seen at each path, so that one that has moved can be found again."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from .._core.data import digest
from . import folder

SUFFIX = ".agent.duckdb"
MOST_FOLDERS = 500
"""That are searched for a journal that was moved while no kernel had it."""


def journal_beside(notebook: Path) -> Path:
    return notebook.with_name(notebook.stem + SUFFIX).resolve()


def notebook_beside(journal: Path) -> Path:
    return journal.with_name(journal.name.removesuffix(SUFFIX) + ".ipynb")


def _record_of(path: Path) -> Path:
    return folder.place("journals", digest(str(path)))


def note(path: Path, journal_id: str) -> None:
    """While DuckDB does not have the file open, since closing it here would drop its lock."""
    with contextlib.suppress(OSError):
        facts = {"inode": path.stat().st_ino, "first_page": _first_page(path)}
        folder.update(_record_of(path), at=str(path), journal=journal_id, moved_to=None, **facts)


def note_move(source: Path, target: Path) -> None:
    folder.update(_record_of(source), moved_to=str(target))


def _first_page(path: Path) -> str:
    """It has an id of DuckDB's. An inode's number is soon given to another file."""
    with path.open("rb") as file:
        return hashlib.sha256(file.read(4096)).hexdigest()[:16]


def places_of(journal_id: str) -> list[Path]:
    """Where the journal, and each copy of it, is now."""
    records = filter(None, map(folder.load, folder.place("journals").glob("[!.]*")))
    paths = (Path(each["at"]) for each in records if each.get("journal") == journal_id)
    return [*filter(None, (path if path.exists() else moved_to(path) for path in paths))]


def moved_to(path: Path) -> Path | None:
    """Where the file that was there is now, if that can be found."""
    seen = set[Path]()
    while path not in seen and (record := folder.load(_record_of(path))):
        seen.add(path)
        if not record.get("moved_to"):
            return _search(path, record.get("inode"), record.get("first_page"))
        if (path := Path(record["moved_to"])).exists():
            return path
    return None


def _search(path: Path, inode: object, first_page: object) -> Path | None:
    for file in _files_near(path):
        with contextlib.suppress(OSError):
            if file.stat().st_ino == inode and _first_page(file) == first_page:
                return file
    return None


def _files_near(path: Path) -> Iterator[Path]:
    """In and below its folder and the one above that, the nearest first."""
    folders = [*dict.fromkeys([path.parent, path.parent.parent])]
    for place, each in enumerate(folders):
        if place == MOST_FOLDERS:
            return
        with contextlib.suppress(OSError), os.scandir(each) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name == "node_modules":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders += [] if entry.path == str(path.parent) else [Path(entry.path)]
                elif entry.name.endswith(path.suffix):
                    yield Path(entry.path)


def went_with_its_notebook(path: Path) -> Path | None:
    """Where a notebook's journal is, if the two were renamed, moved or deleted together."""
    found = moved_to(path) if path.name.endswith(SUFFIX) else None
    return (
        found if found and (notebook_beside(found).exists() or ".deleted-" in found.name) else None
    )


def follow(path: Path) -> Path:
    """Whoever shares a notebook's journal goes with it. A new notebook of the old name does not."""
    if not path.name.endswith(SUFFIX) or path.exists() or notebook_beside(path).exists():
        return path
    return went_with_its_notebook(path) or path
