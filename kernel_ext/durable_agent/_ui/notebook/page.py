"""Answers requests from the extension and the command line, and announces changes to the page."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from ..._client import Client, client_for, this_process
from ..._core.data import Json
from ..._core.errors import DurableAgentError
from ..._display import models
from ..._storage.address import from_text
from ..views import overview
from ..views.service import Service
from . import control
from .cells import Cells
from .copies import Copies
from .location import NotebookLocation
from .redrawing import painter
from .restart_recovery import RestartRecovery

SILENCE_CHECK = 20.0
"""Seconds between redraws of recently changed timelines. No event marks a call as silent."""


class Page:
    def __init__(self, shell: Any, cells: Cells, place: NotebookLocation) -> None:
        self.service = Service(place.journals, self._board_changed)
        self.recovery = RestartRecovery(cells, place)
        self.copies = Copies(cells, place)
        self._shell, self._kernel, self._place = shell, cells.kernel, place
        self._watching: dict[Client, Callable[[], None]] = {}
        self._boards: set[str] = set()
        self._lately: dict[str, float] = {}
        self._journal = self._greeted = False
        self.cells: dict[str, str] | None = None
        """The sources of the code cells on screen, by id."""
        if (told := shell.meta.get("durable_agent")) and "cells" in told:
            self._show(told["cells"])
        if self._kernel:
            control.serve(self._kernel, self._answer)

    @property
    def is_attached(self) -> bool:
        """Whether a page with our extension shows this kernel's outputs."""
        return self._greeted or "durable_agent" in self._shell.meta

    def _answer(self, method: str, params: dict[str, Any]) -> Json:
        if journals := params.pop("journals", None):
            # The command line has named the journals that it means.
            return Service(lambda: list(map(from_text, journals))).call(method, params)
        own: dict[str, Callable[..., Json]] = {
            "hello": self._hello,
            "page": self._show,
            "plan": self._plan,
            "begin": self._begin,
            "renamed": self._place.renamed,
            "answer_offer": lambda journal, accept: self.copies.answer(journal, accept),
            "go_on": self._resume_unfinished,
        }
        try:
            return own[method](**params) if method in own else self.service.call(method, params)
        finally:
            self._watch()
            if method in ("renamed", "answer_offer"):
                self.journal_changed()

    def _hello(self, root: str, path: str, cells: list[list[str]] | None = None) -> None:
        self._greeted = True
        if cells is not None:
            self._show(cells)
        self._place.tell(root, path)
        with contextlib.suppress(DurableAgentError):  # the first prompt will report the error
            self.copies.when_opened()

    def _show(self, cells: list[list[str]]) -> None:
        self.cells = {cell[0]: cell[1] for cell in cells}

    def _plan(self, cells: list[models.CellReport]) -> models.Plan:
        offer = self.copies.offer([cell["source"] for cell in cells])
        offered = models.Offer(journal=offer.journal.name, orphan=offer.orphan) if offer else None
        return {**self.recovery.plan(cells), "offer": offered}

    def _begin(
        self, cells: list[models.CellReport], asked: bool, shown: bool = True
    ) -> list[models.SetUpStep]:
        chosen = self.recovery.begin(cells, asked, shown)
        if chosen:
            self.journal_changed()
        return chosen

    def _resume_unfinished(self, failed: bool, paused: bool) -> None:
        """Continue unfinished runs as an idle kernel does, and if asked, failed and paused ones."""

        def continue_session(client: Client) -> None:
            def each() -> None:
                for state, run in overview.own(client):
                    if (failed and run.ended) or (paused and run.paused):
                        client.resume(state, run)
                    else:
                        client.resume_by_itself(state.id)

            client.call(each)

        self._place.note_use()
        for path in self._place.written_to():
            continue_session(client_for(path))

    # Announcing changes. The callbacks may be called under a journal's lock, so they take none.

    def _watch(self) -> None:
        with self.service.lock, contextlib.suppress(DurableAgentError):
            wanted = {client_for(path) for path in self._place.journals() if self._greeted}
            for client in self._watching.keys() - wanted:
                self._watching.pop(client)()
            for client in wanted - self._watching.keys():
                self._watching[client] = client.watch(None, self.journal_changed)

    def journal_changed(self) -> None:
        if self._greeted:
            self._journal = True
            painter.request(self._announce)

    def _board_changed(self, board: str) -> None:
        self._boards.add(board)
        self._lately[board] = time.monotonic()
        painter.request(self._announce)
        painter.request(self._look_for_silence, SILENCE_CHECK)

    def _look_for_silence(self) -> None:
        for board, changed in list(self._lately.items()):
            self._boards.add(board)
            painter.request(self._announce)
            if time.monotonic() - changed > 4 * SILENCE_CHECK:
                del self._lately[board]
        if self._lately:
            painter.request(self._look_for_silence, SILENCE_CHECK)

    def _announce(self) -> None:
        boards = [self._boards.pop() for _ in range(len(self._boards))]
        journal, self._journal = self._journal, False
        if not this_process.leaving:
            control.announce(self._kernel, {"boards": boards, "journal": journal})
