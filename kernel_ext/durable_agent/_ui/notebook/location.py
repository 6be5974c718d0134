"""Tracks this kernel's notebook and journals, also when the notebook is renamed or moved."""

import contextlib
import threading
from pathlib import Path, PurePosixPath
from typing import Any

from ..._api import host
from ..._client import client_for, identity, registry, this_process
from ..._core.errors import DurableAgentError
from ..._records import kernels
from ..._records.journal_places import journal_beside
from ..._records.notebooks import NotebookRecord
from ..._storage.address import Address, Url, as_text, from_text
from . import finding
from .cells import Cells


class NotebookLocation:
    def __init__(self, shell: Any, cells: Cells) -> None:
        self.chosen: Address | None = None
        """Set by `%agent journal PATH`."""
        self._shell, self._cells = shell, cells
        self._start = Path(shell.starting_dir)
        self._notebook: Path | None = None
        self._default: Path | None = None
        self._root: Path | None = None
        self._used: dict[Address, None] = {}
        """The journals that prompts have gone to."""
        self._remembered: list[Address] = []
        self._untried: list[Url] = []
        self._noted: object = None
        self._lock = threading.RLock()
        if told := shell.meta.get("durable_agent"):
            self.tell(told["root"], told["path"])

    @property
    def notebook(self) -> Path | None:
        # An agent that names its own journal works even if the notebook cannot be found.
        with contextlib.suppress(DurableAgentError):
            self._find()
        return self._notebook

    @property
    def is_found(self) -> bool:
        """Whether the search for the notebook is over. Until then, more cells may identify it."""
        return self._default is not None

    @property
    def folder(self) -> Path:
        return self._notebook.parent if self._notebook else Path(self._shell.starting_dir)

    @property
    def record(self) -> NotebookRecord | None:
        return NotebookRecord(notebook) if (notebook := self.notebook) else None

    def journal(self) -> Address:
        """The journal of an agent that names none."""
        return self.chosen or host.journal_from_environment(self._start) or self._find()

    def home(self) -> str:
        if notebook := self.notebook:
            return finding.home_of(notebook)
        return identity.home_of(self.folder / "kernel")

    def keep_to_its_own(self) -> None:
        """Use the notebook's own journal, even if the environment names another."""
        self.chosen = self.chosen or self._find()

    def _find(self) -> Path:
        """Find the default journal. This is done once, so that `%cd` does not move it."""
        with self._lock:
            if self._default is None and self._cells.kernel:
                self.settle(
                    finding.find_notebook(
                        Path(self._shell.starting_dir),
                        list(self._cells.sources),
                        told=self._shell.user_ns.get("__vsc_ipynb_file__"),
                        unattended=self._cells.last.unattended,
                        has_ids=bool(self._cells.last.cell_id),
                    )
                )
            self._default = self._default or Path(host.DEFAULT_JOURNAL).resolve()
            return self._default

    def settle(self, notebook: Path | None) -> None:
        if notebook is not None:
            record = NotebookRecord(notebook)
            self._notebook, self._default = notebook, record.journal
            used = [*map(from_text, record.journals)]
            self._remembered = [each for each in used if isinstance(each, Path)]
            self._untried = [each for each in used if isinstance(each, Url)]
            this_process.holder = f"the kernel of {notebook.name}"

    def tell(self, root: str, path: str) -> None:
        """Take the notebook's path from the page, because the kernel's own may be out of date."""
        with self._lock:
            if not path.endswith(".ipynb"):
                return
            parts, start = PurePosixPath(path).parts, Path(self._shell.starting_dir)
            # Not every server says where its root is, and a remote kernel sees other paths.
            roots = [self._root, Path(root).expanduser() if root else None]
            roots += [start, *start.parents][len(parts) - 1 : len(parts)]
            for candidate in filter(None, roots):
                if candidate.joinpath(*parts).is_file():
                    self._root = candidate
                    self._now_at(candidate.joinpath(*parts))
                    return

    def _now_at(self, notebook: Path) -> None:
        before = self._notebook
        if before and not before.exists():
            self._follow(before, notebook)
        elif not self._used and notebook != before:
            self.settle(notebook)  # after Save As, a kernel with runs keeps their journal

    def renamed(self, root: str, old: str, new: str) -> None:
        folder = self._root or Path(root).expanduser()
        self._follow(folder / old, folder / new)

    def _follow(self, before: Path, after: Path) -> None:
        """Follow a rename. It may be reported twice: by the file browser and by the notebook."""
        with self._lock:
            was, now = journal_beside(before), journal_beside(after)
            with_folder = not before.parent.exists() and self._default == was
            if was != now and (was.exists() or with_folder):
                self.move_journal(was, now)
            NotebookRecord(before).move(after)
            self.settle(after)
            self.note_use()

    def move_journal(self, source: Path, target: Path) -> None:
        with self._lock:
            client_for(source).move_file(target)
            self._used = {target if path == source else path: None for path in self._used}

    def written_to(self) -> list[Address]:
        """The journals of the agents that are defined here."""
        found = []
        for named in dict.fromkeys(defined.journal for defined in registry.all()):
            with contextlib.suppress(DurableAgentError):
                found.append(named or self.journal())
        return list(dict.fromkeys([*found, *self._used]))

    def journals(self) -> list[Address]:
        """The journals in use now, and those that the notebook used before a restart."""
        while self._untried:
            # This may fail: a later cell may set the password, or the network may be down.
            with contextlib.suppress(DurableAgentError, IndexError):
                client_for(url := self._untried.pop()).read(lambda: None)
                self._remembered.append(url)
        now = [*self.written_to(), self.journal()]
        # This kernel's cells decide whether a URL is remote, so their form of the URL is kept.
        earlier = [each for each in self._remembered if str(each) not in map(str, now)]
        return list(dict.fromkeys([*now, *earlier]))

    def choose(self, journal: Address) -> None:
        self.chosen = journal
        if isinstance(journal, Url) and self._cells.kernel and (record := self.record):
            # A notebook that only watches has no agents, so `note_use` would not record the URL.
            known = record.journals if record.get("journals") else []
            if not self.written_to() and as_text(journal) not in known:
                record.note_journals([as_text(journal)])

    def note_prompt(self) -> None:
        cell, record = self._cells.calling, self.record
        if cell is None or record is None or cell is self._noted:
            return
        self._noted = cell
        saved = finding.saved_cells(record.notebook)
        twins = (key for key, source in saved.items() if source.strip() == cell.source.strip())
        if cell_id := cell.cell_id or next(twins, None):
            record.note_prompt(cell_id, cell.source)

    def note_use(self, journal: Address | None = None) -> None:
        """Let the next kernel, and the command line, know where the notebook's agents write."""
        if journal in self._used or self._cells.kernel is None:
            return
        with self._lock:
            if journal:
                self._used[journal] = None
            if not (journals := [*map(as_text, self.written_to())]):
                return
            if record := self.record:
                record.note_journals(journals)
            if connection := getattr(self._cells.kernel.parent, "abs_connection_file", None):
                kernels.announce(connection, journals, self._notebook)
