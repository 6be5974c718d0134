"""Records what a notebook's next kernel, or the command line, needs before any cell has run."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._core.data import digest
from . import folder
from .journal_places import follow, journal_beside

MOST_MARKS = 20


def _mark(cell_id: str, source: str) -> str:
    return digest([cell_id, source.strip()])[:16]


class NotebookRecord:
    def __init__(self, notebook: Path) -> None:
        self.notebook, self._real_path = notebook, os.path.realpath(notebook)
        self._path = folder.place("notebooks", digest(self._real_path))

    def get(self, field: str) -> Any:
        return (folder.load(self._path) or {}).get(field)

    def set(self, **fields: Any) -> None:
        folder.update(self._path, **fields)

    @property
    def journal(self) -> Path:
        """The notebook's own journal, or else one that an earlier release let it share."""
        own, shared = journal_beside(self.notebook), self.get("shares")
        if not shared or own.exists():
            return own
        self.set(shares=str(found := follow(Path(shared))))
        return found

    @property
    def journals(self) -> list[str]:
        """The paths or URLs of the journals that the notebook's agents last wrote to."""
        used = [text or str(self.journal) for text in self.get("journals") or ()]
        used = [text if "://" in text else str(follow(Path(text))) for text in used]
        existing = [text for text in used if "://" in text or Path(text).exists()]
        return existing or [str(self.journal)]

    def note_journals(self, journals: Iterable[str]) -> None:
        self.set(journals=["" if text == str(self.journal) else text for text in journals])

    def home(self, first: str, cells: Iterable[tuple[str, str]] = ()) -> str:
        """The notebook's name in a shared journal, which stays the same after a rename or a move.

        If no kernel saw the rename, the notebook is recognised by the ids and sources of its
        `cells`.
        """
        if known := self.get("home"):
            return str(known)
        others = {path: folder.load(path) or {} for path in self._path.parent.glob("[!.]*")}
        marks = set() if self.is_duplicate else {_mark(*cell) for cell in cells}
        for path, other in others.items():
            if (
                other.get("home")
                and marks.intersection(other.get("marks", ()))
                and not Path(other["at"]).exists()
            ):
                self.set(home=other["home"], marks=other["marks"], at=self._real_path)
                folder.update(path, home=None, marks=None, at=None)
                return str(other["home"])
        # A renamed notebook that once had this name, such as Untitled, may still use this home.
        taken = {other.get("home") for other in others.values()}
        names = itertools.chain([first], (f"{first}-{n}" for n in itertools.count(2)))
        self.set(home=(home := next(name for name in names if name not in taken)))
        return home

    def note_prompt(self, cell_id: str, source: str) -> None:
        """Record a prompt's cell, by which a copied or renamed notebook can be recognised."""
        marks = dict.fromkeys([*(self.get("marks") or ()), _mark(cell_id, source)])
        self.set(marks=[*marks][-MOST_MARKS:], at=self._real_path)

    def originals(self, cells: Iterable[tuple[str, str]]) -> list["NotebookRecord"]:
        """The other notebooks that have sent prompts from the same cells, most similar first."""
        # An id that starts with "#" is only a position, so it does not identify a cell.
        marks = {_mark(*cell) for cell in cells if not cell[0].startswith("#")}
        records = filter(None, map(folder.load, self._path.parent.glob("[!.]*")))
        alike = [(len(marks.intersection(r.get("marks", ()))), r.get("at")) for r in records]
        found = sorted(
            (each for each in alike if each[0] and each[1] != self._real_path), reverse=True
        )
        return [NotebookRecord(Path(at)) for _, at in found if at]

    @property
    def is_duplicate(self) -> bool:
        """Whether the notebook has the name that Jupyter's Duplicate command gives a copy."""
        return bool(re.fullmatch(r".*-Copy\d+", self.notebook.stem))

    def move(self, notebook: Path) -> None:
        # A journal that its cells name may have moved with the folder.
        old, new = self.notebook.parent, notebook.parent
        if not old.exists() and (used := self.get("journals")):
            self.set(journals=[path.replace(str(old), str(new), 1) for path in used])
        moved = NotebookRecord(notebook)
        with contextlib.suppress(OSError):
            self._path.replace(moved._path)
        if moved.get("at"):
            moved.set(at=moved._real_path)
