"""Finds the journal of a notebook that is a copy of another, or that has been renamed.

A copy is a fork: its journal begins as a copy of the original's journal. If the original is unclear
or cannot be reached, the user is told before any call is made.
"""

import shlex
from pathlib import Path

from ..._client import Client, client_for
from ..._core.errors import JournalError, NotFound
from ..._records import journal_places
from ..._records.journal_places import journal_beside, notebook_beside
from ..._records.notebooks import NotebookRecord
from ..._storage.address import Address
from ..._storage.duckdb import marks
from ..setup.lookalikes import Offer, best_offer
from . import finding
from .cells import Cells
from .location import NotebookLocation


class Copies:
    def __init__(self, cells: Cells, place: NotebookLocation) -> None:
        self._cells, self._place = cells, place
        self._asked_in: str | None = None
        """The source of the cell that was refused. Running that cell again starts a new journal."""
        self._settled: set[Address] = set()

    def offer(self, sources: list[str], prompt: str | None = None) -> Offer | None:
        """Find a journal in the same folder with the same prompts, to offer to the user."""
        place, record = self._place, self._place.record
        if record is None or record.get("declined"):
            return None
        own = journal_beside(record.notebook)
        if place.chosen or place.journal() != own or any(map(_has_history, place.journals())):
            return None
        return best_offer(record.notebook, sources, prompt)

    def when_opened(self) -> None:
        """Copy the original's journal, so that timelines and gates work before any cell runs."""
        if (record := self._place.record) and self._place.journal() == record.journal:
            self._fork(record, record.journal)

    def before_prompt(self, journal: Address, text: str) -> None:
        running, record = self._cells.calling, self._place.record
        if running is None or record is None or journal in self._settled:
            return
        if isinstance(journal, Path):
            if not self._fork(record, journal) and self._is_new(record, journal):
                self._ask(record, journal, text)
        elif (client := client_for(journal)).has_workers:
            _fork_conversations(client, record)
        self._settled.add(journal)

    def _is_new(self, record: NotebookRecord, journal: Path) -> bool:
        """Whether the journal has no history yet, and so may start as a copy of another.

        False if the user chose a new journal, or if a used journal has vanished, which is an error.
        """
        is_chosen = journal == self._place.chosen == journal_beside(record.notebook)
        if is_chosen or record.get("declined") or _has_history(journal):
            return False
        mark = marks.last_known(journal)
        is_free = not (mark and mark.pos) or journal_places.went_with_its_notebook(journal)
        return bool(is_free) and not (journal.exists() and record.get("marks"))

    def _fork(self, record: NotebookRecord, journal: Path) -> bool:
        if not self._is_new(record, journal) or not (original := _original(record, journal)):
            return False
        if original.parent == journal.parent and not notebook_beside(original).exists():
            return False  # its notebook was renamed, so the journal is offered to be moved
        client_for(journal).become_copy_of(original)
        return True

    def _ask(self, record: NotebookRecord, journal: Path, text: str) -> None:
        running, notebook = self._cells.calling, record.notebook
        if running is None or journal != journal_beside(notebook):
            return
        offer = self.offer([*finding.saved_cells(notebook).values(), *self._cells.sources], text)
        # With no user to ask, stop only if continuing could repeat an effect.
        if offer and (offer.orphan or not running.unattended):
            name, own = offer.journal.name, shlex.quote(journal.name)
            problem = f"{name} holds the same prompts"
            fix = f"rename it to {own}" if offer.orphan else f"copy it to {own}"
        elif (is_unsafe := _lost_original(record)) is None:
            return
        else:
            problem = "it has been run before, with a journal that cannot be reached from here"
            fix = f"put that journal beside it, as {shlex.quote(journal.name)}"
            if running.unattended and not is_unsafe:
                client_for(journal).add_notice(f"This is a new journal, though {problem}.")
                return
        if self._asked_in == running.source and running.repeats:
            record.set(declined=True)
            return
        self._asked_in, own = running.source, shlex.quote(journal.name)
        afresh = f"use `%agent journal {own}`" if running.unattended else "run this cell again"
        raise JournalError(
            f"This notebook has no journal, but {problem}. Nothing was spent. To go on with it, "
            f"{fix}. To start a new journal, in which its calls are made again, {afresh}."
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
        if notebook_beside(other.with_name(name)).exists():
            client_for(own).become_copy_of(other)
        else:
            client_for(own).release_file()
            own.unlink(missing_ok=True)
            self._place.move_journal(other, own)
        self._place.settle(record.notebook)
        self._place.note_use()


def _has_history(journal: Address) -> bool:
    client = client_for(journal)
    return journal.exists() and client.read(lambda: bool(client.catalog.processes))


def _counterparts(record: NotebookRecord, journal: Path) -> list[Path]:
    """For each notebook that this one may be a copy of, its equivalent of `journal`."""
    originals = record.originals(finding.saved_cells(record.notebook).items())
    if journal == journal_beside(record.notebook):
        return [journal_places.follow(each.journal) for each in originals]
    used = (Path(text) for each in originals for text in each.journals if "://" not in text)
    return [path for path in used if path.name == journal.name]


def _original(record: NotebookRecord, journal: Path) -> Path | None:
    """Find the journal to copy: by the notebook's cells, or else by its saved outputs."""
    found = _counterparts(record, journal)
    if journal == journal_beside(record.notebook):
        named = finding.journals_in_outputs(record.notebook)
        places = (place for each in named for place in journal_places.places_of(each))
        found += [place for place in places if notebook_beside(place).exists()]
        if record.is_duplicate:  # the original may have been run only by an earlier release
            offer = best_offer(record.notebook, finding.saved_cells(record.notebook).values())
            found += [offer.journal] if offer else []
    return next((path for path in found if path != journal and path.exists()), None)


def _lost_original(record: NotebookRecord) -> bool | None:
    """Whether a lost original journal may hold unsafe calls. None if there is no sign of one."""
    known = map(marks.remembered, _counterparts(record, journal_beside(record.notebook)))
    signs = [mark.has_effects for mark in known if mark and mark.pos]
    signs += finding.journals_in_outputs(record.notebook).values()
    return any(signs) if signs else None


def _fork_conversations(client: Client, record: NotebookRecord) -> None:
    """In a shared journal, let a copy of a notebook continue the original's conversations."""
    is_first = not record.get("marks")
    if is_first:
        originals = record.originals(finding.saved_cells(record.notebook).items())
        record.set(original=next(filter(None, (each.get("home") for each in originals)), None))
    client.follow_original(record.get("original"), is_first=is_first)
