"""A notebook that has no journal may be an old one under a new name. Ask before spending."""

import contextlib
import functools
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from .._core.data import digest
from .._core.errors import DurableAgentError, JournalError, NotFound
from .._records.notebooks import SUFFIX, journal_beside
from .._runtime.engine import Engine, engine_for
from .._store.files import signature
from .._store.log import prompts_in
from . import finding
from .cells import Cells
from .place import Place

_DUPLICATE = re.compile(r".*-Copy\d+")
"""What JupyterLab's Duplicate calls its copy, which is meant to start afresh."""


@dataclass(frozen=True)
class Offer:
    journal: Path
    orphan: bool
    """Its own notebook is gone."""


class Offers:
    def __init__(self, cells: Cells, place: Place) -> None:
        self._cells, self._place = cells, place
        self._made_in: str | None = None

    def find(self, sources: list[str], prompt: str | None = None) -> Offer | None:
        place, record = self._place, self._place.record
        if record is None or record.get("declined") or _DUPLICATE.fullmatch(record.notebook.stem):
            return None
        own = journal_beside(record.notebook)
        if place.chosen or place.journal() != own or any(map(_has_history, place.journals())):
            return None
        ours = {digest(source.strip()) for source in sources} | {prompt and digest(prompt)}
        offers = []
        for journal in record.notebook.parent.glob(f"*{SUFFIX}"):
            notebook = journal.with_name(journal.name.removesuffix(SUFFIX) + ".ipynb")
            prompts = _prompts(journal) if journal.resolve() != own else []
            same = sum(bool(ours & {*marks}) for marks in prompts)
            # Notebooks that live side by side may well have a prompt or two in common.
            if same and (2 * same > len(prompts) or not notebook.exists()):
                offers.append((not notebook.exists(), same, journal.stat().st_mtime, journal))
        return Offer(max(offers)[3].resolve(), max(offers)[0]) if offers else None

    def before_prompt(self, journal: Path, text: str) -> None:
        running, notebook = self._cells.calling, self._place.notebook
        if running is None or notebook is None or journal != journal_beside(notebook):
            return None
        offer = self.find([*finding.saved_cells(notebook).values(), *self._cells.sources], text)
        # With nobody to ask, a copy starts afresh, and only a lost journal is worth stopping for.
        if offer is None or (running.unattended and not offer.orphan):
            return None
        if self._made_in == running.source and running.repeats:
            return self.answer(offer.journal.name, accept=False)
        self._made_in = running.source
        name, own = offer.journal.name, shlex.quote(journal.name)
        afresh = f"use `%agent journal {own}`" if running.unattended else "run this cell again"
        raise JournalError(
            f"This notebook has no journal, but {name} holds the same prompts. Nothing was spent. "
            f"To go on with it, {f'rename it to {own} or ' * offer.orphan}run "
            f"`%agent journal {shlex.quote(name)}`. To start a new journal, {afresh}."
        )

    def answer(self, name: str, accept: bool) -> None:
        record = self._place.record
        if record is None:
            return
        if not accept:
            record.set(declined=True)
            return
        own, other = journal_beside(record.notebook), record.notebook.with_name(name).resolve()
        if not other.exists() or _has_history(own):
            raise NotFound(f"{name} has gone, or this notebook has a journal by now.")
        engine_for(own).loop.let_go()
        own.unlink(missing_ok=True)
        if other.with_name(name.removesuffix(SUFFIX) + ".ipynb").exists():
            # A copy of the file would let each notebook make a waiting call, unknown to the other.
            record.set(shares=str(other))
        else:
            self._place.move_journal(other, own)
        self._place.settle(record.notebook)
        self._place.note_use()


def _has_history(journal: Path) -> bool:
    engine = engine_for(journal)
    return journal.exists() and engine.loop.read(lambda: bool(engine.ledger.catalog.processes))


def _prompts(journal: Path) -> list[tuple[str, str]]:
    with contextlib.suppress(DurableAgentError):
        return _read_prompts(journal, signature(journal))
    return []


@functools.lru_cache(maxsize=256)
def _read_prompts(journal: Path, version: object) -> list[tuple[str, str]]:
    """For each cell or text, the digests of the prompt and of its cell's source."""
    found = prompts_in(journal, Engine.holder)
    by_cell = {p.origin.cell or p.digest: (p.digest, p.origin.source or "") for p in found}
    return list(by_cell.values())
