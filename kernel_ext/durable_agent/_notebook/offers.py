"""A notebook that has no journal may be an old one under a new name. Ask before spending."""

import shlex
from pathlib import Path

from .._core.errors import JournalError, NotFound
from .._records.notebooks import journal_beside, notebook_beside
from .._runtime.engine import engine_for
from .._setup.lookalikes import Offer, best_offer
from .._store.address import Address
from . import finding
from .cells import Cells
from .place import Place


class Offers:
    def __init__(self, cells: Cells, place: Place) -> None:
        self._cells, self._place = cells, place
        self._made_in: str | None = None

    def find(self, sources: list[str], prompt: str | None = None) -> Offer | None:
        place, record = self._place, self._place.record
        if record is None or record.get("declined") or record.is_duplicate:
            return None
        own = journal_beside(record.notebook)
        if place.chosen or place.journal() != own or any(map(_has_history, place.journals())):
            return None
        return best_offer(record.notebook, sources, prompt)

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
        if notebook_beside(other.with_name(name)).exists():
            # A copy of the file would let each notebook make a waiting call, unknown to the other.
            record.set(shares=str(other))
        else:
            self._place.move_journal(other, own)
        self._place.settle(record.notebook)
        self._place.note_use()


def _has_history(journal: Address) -> bool:
    engine = engine_for(journal)
    return journal.exists() and engine.loop.read(lambda: bool(engine.ledger.catalog.processes))
