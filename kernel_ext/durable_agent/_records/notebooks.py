"""What the next kernel of a notebook, or the command line, must know before any cell has run."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._core.data import digest
from . import folder

SUFFIX = ".agent.duckdb"


def journal_beside(notebook: Path) -> Path:
    return notebook.with_name(notebook.stem + SUFFIX).resolve()


def notebook_beside(journal: Path) -> Path:
    return journal.with_name(journal.name.removesuffix(SUFFIX) + ".ipynb")


class NotebookRecord:
    def __init__(self, notebook: Path) -> None:
        self.notebook = notebook
        self._path = folder.place("notebooks", digest(os.path.realpath(notebook)))

    def get(self, field: str) -> Any:
        return (folder.load(self._path) or {}).get(field)

    def set(self, **fields: Any) -> None:
        folder.update(self._path, **fields)

    @property
    def journal(self) -> Path:
        """Its own, unless it has none and the user chose to share another notebook's."""
        own, shared = journal_beside(self.notebook), self.get("shares")
        return Path(shared) if shared and not own.exists() and Path(shared).exists() else own

    @property
    def journals(self) -> list[str]:
        """Those that its agents last wrote to, which its cells may have named: paths, or URLs."""
        used = [text or str(self.journal) for text in self.get("journals") or ()]
        return [text for text in used if "://" in text or Path(text).exists()] or [
            str(self.journal)
        ]

    def note_journals(self, journals: Iterable[str]) -> None:
        self.set(journals=["" if text == str(self.journal) else text for text in journals])

    def home(self, first: str) -> str:
        """What it is known by in a shared journal. That stays when it is renamed or moved."""
        if not (known := self.get("home")):
            self.set(home=first)
        return str(known or first)

    @property
    def is_duplicate(self) -> bool:
        """By the name that Jupyter's Duplicate gives its copy, which is meant to start afresh."""
        return bool(re.fullmatch(r".*-Copy\d+", self.notebook.stem))

    def move(self, notebook: Path) -> None:
        if self.is_duplicate:
            self.set(declined=True)
        # A journal that its cells name may have moved with the folder.
        old, new = self.notebook.parent, notebook.parent
        if not old.exists() and (used := self.get("journals")):
            self.set(journals=[path.replace(str(old), str(new), 1) for path in used])
        with contextlib.suppress(OSError):
            self._path.replace(NotebookRecord(notebook)._path)
