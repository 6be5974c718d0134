"""Finds which notebook this kernel is running, and reads the notebook's saved file."""

import contextlib
import functools
import json
import os
import re
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

from ..._client import identity
from ..._core.errors import JournalError, listing
from ..._records.notebooks import NotebookRecord

SESSION_VARIABLE = "JPY_SESSION_NAME"

_NETWORK = re.compile(r"nfs|cifs|smb|afs|afp|9p|ceph|gluster|lustre|webdav|davfs|fuse\.|vboxsf")
_SYNCED = re.compile(
    r"(Dropbox|OneDrive|Google ?Drive|My ?Drive|iCloud|Mobile Documents|Nextcloud)"
)


def find_notebook(
    folder: Path, sources: Collection[str], *, told: object, unattended: bool, has_ids: bool
) -> Path | None:
    """Find the kernel's notebook, or return None.

    `folder` is where the kernel started, `sources` are the cells run so far, and `told` is the path
    that VS Code gave, if any.
    """
    name = told if isinstance(told, str) else os.environ.get(SESSION_VARIABLE, "")
    named = folder / name if name.endswith(".ipynb") else None
    if named and not Path(name).is_absolute():
        named = folder / named.name  # relative to the server's root, which we don't know
    parents = _parents()
    # nbclient, started from another notebook or its terminal, passes on that notebook's name.
    if not has_ids and told is None and any(_inherits(parent, name) for parent in parents[:1]):
        named = None
    # The name is stale if the notebook has been renamed since the kernel started.
    if named and not unattended and (named.exists() or not has_ids):
        return named

    # papermill adds a cell of its own.
    wanted = {source for source in sources if source and not source.startswith("# Parameters\n")}
    on_command_line = [path for parent in parents for path in _notebooks_named_by(parent)]
    for candidates in (on_command_line, [named] if named else [], sorted(folder.glob("*.ipynb"))):
        fitting = [path for path in dict.fromkeys(candidates) if _holds(path, wanted)]
        if len(fitting) == 1:
            return fitting[0]
        if fitting and not (named and has_ids):
            raise JournalError(
                "This kernel was not told which notebook it runs, and several hold the cells run "
                f"so far: {listing(path.name for path in fitting)}. Nothing was written. Name the "
                "journal with `%agent journal PATH`, or set DURABLE_AGENT_JOURNAL."
            )
    return named


def _parents() -> list[psutil.Process]:
    try:
        return psutil.Process().parents()[: 2 if sys.platform == "win32" else 1]
    except psutil.Error:
        return []


def _inherits(parent: psutil.Process, name: str) -> bool:
    try:
        return parent.environ().get(SESSION_VARIABLE) == name
    except psutil.Error:
        return False


def _notebooks_named_by(parent: psutil.Process) -> list[Path]:
    try:
        words, folder = parent.cmdline(), Path(parent.cwd())
    except psutil.Error:
        return []
    found = [
        (folder / word).resolve()
        for before, word in zip(["", *words], words, strict=False)
        if word.endswith(".ipynb") and not word.startswith("-") and before != "--output"
    ]
    # papermill's second notebook is its output.
    return found[:1] if any("papermill" in Path(word).name for word in words[:3]) else found


def _holds(notebook: Path, sources: set[str]) -> bool:
    return bool(sources) and sources <= {s.strip() for s in saved_cells(notebook).values()}


def home_of(notebook: Path) -> str:
    """The name that identifies a notebook in a shared journal."""
    record = NotebookRecord(notebook)
    known = record.get("home")
    return known or record.home(identity.home_of(notebook), saved_cells(notebook).items())


class _Saved(NamedTuple):
    cells: Mapping[str, str] = {}
    journals: Mapping[str, bool] = {}


def saved_cells(notebook: Path) -> Mapping[str, str]:
    """The sources of the code cells by id. Empty if the file cannot be read as a notebook."""
    return _saved(notebook).cells


def journals_in_outputs(notebook: Path) -> Mapping[str, bool]:
    """Map the id of each journal in the saved outputs to whether its agents had unsafe tools."""
    return _saved(notebook).journals


def _saved(notebook: Path) -> _Saved:
    try:
        stat = notebook.stat()
    except OSError:
        return _Saved()
    return _read(notebook, stat.st_mtime_ns, stat.st_size)


@functools.lru_cache(maxsize=16)
def _read(notebook: Path, modified: int, size: int) -> _Saved:
    cells, journals = dict[str, str](), dict[str, bool]()
    try:
        for position, cell in enumerate(json.loads(notebook.read_bytes())["cells"]):
            if cell["cell_type"] == "code":
                cells[str(cell.get("id") or f"#{position}")] = "".join(cell["source"])
            for output in cell.get("outputs", ()):
                match output:
                    case {"metadata": {"durable_agent": {"journal": str(journal)} as told}}:
                        journals[journal] = journals.get(journal) or bool(told.get("unsafe"))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return _Saved()
    return _Saved(cells, journals)


def warning_about(journal: Path) -> str | None:
    """A warning if the journal's folder is synced, temporary or on a network. Otherwise None."""
    fix = "Choose another place with `%agent journal PATH`."
    if any(_SYNCED.match(part) for part in journal.parts):
        return f"This folder looks synced, and locks do not hold across synced copies. {fix}"
    if "google.colab" in sys.modules or "COLAB_RELEASE_TAG" in os.environ:
        return "Colab deletes this file with the runtime. Download it to keep your runs."
    kind = "smb" if str(journal).startswith("\\\\") else ""
    with contextlib.suppress(OSError, psutil.Error, ValueError):
        mounts = [
            m for m in psutil.disk_partitions(all=True) if journal.is_relative_to(m.mountpoint)
        ]
        kind = kind or max(mounts, key=lambda mount: len(mount.mountpoint)).fstype
    if _NETWORK.match(kind):
        return f"This is a network folder ({kind}), where locks may be unreliable. {fix}"
    return None
