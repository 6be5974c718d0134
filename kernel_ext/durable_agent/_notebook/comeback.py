"""Decides whether a notebook's set-up cells may be run after a restart, and watches them run."""

import threading
import time
from collections.abc import Callable
from typing import Any

from .._core.data import digest, shorten
from .._records import sources
from .._runtime.engine import Engine, engine_for
from .._runtime.standing import missing_code
from .._setup.choice import CodeCell, set_up_cells
from .._setup.plain import more_than_set_up
from .._tools.values import explain
from .._views import overview
from .._views.rows import Drawn
from .cells import Cells, Execution
from .place import Place

QUIET = 0.3
"""Restart and Run All has sent its first cell within this long, and is then left to it."""
CLAIM = 15.0
"""A page that has claimed the set-up, and sent no cell for this long, has gone."""


class Comeback:
    def __init__(self, cells: Cells, place: Place) -> None:
        self._cells, self._place = cells, place
        self._lock = threading.RLock()
        self._pending: list[str] = []
        self._heard = 0.0
        self._failed: tuple[str, str] | None = None
        """A set-up cell's source, and its error."""
        self._failed_id: str | None = None
        self.was_asked = False
        """A person has clicked Resume, which lifts the hold of `%agent crash`."""
        self.on_release: Callable[[], None] = lambda: None
        for source in cells.sources if cells.kernel else ():
            sources.note(source, variables=cells.variables.get(source, ()))

    @property
    def holding(self) -> bool:
        """No run goes on by itself with half of its set-up."""
        return bool(self._pending or self._failed)

    @property
    def _folder(self) -> str:
        """What a cell does depends on where it runs, so leave is given for one folder."""
        return digest(str(self._place.folder))

    def plan(self, reports: list[dict[str, Any]]) -> Drawn:
        known = {report["id"]: sources.look_up(report["source"]) for report in reports}
        setup = set_up_cells([_code_cell(report, known[report["id"]]) for report in reports])
        todo = [cell for cell in setup if cell.source.strip() not in self._cells.succeeded]
        doubts = more_than_set_up(setup) if todo else {}
        more = {
            cell.id: shorten(doubts[cell.id], 120)
            for cell in todo
            if cell.id in doubts and not ((ran := known[cell.id]) and self._folder in ran.allowed)
        }
        unknown = [cell.id for cell in todo if known[cell.id] is None]
        with self._lock:
            if self._failed and not any(
                cell.id == self._failed_id or cell.source.strip() == self._failed[0]
                for cell in todo
            ):
                self._failed = None  # the cell has been deleted, or is no longer set-up
                self.on_release()
            under_way = self._under_way
            stopped = None if under_way else self._stopped(todo)
        runs, foreign = self._waiting() if todo and not self._cells.running else (0, False)
        held = bool(runs) and any(_is_held(engine_for(p)) for p in self._place.journals())
        untouched = not any(cell.source.strip() in self._cells.sources for cell in setup)
        return {
            "setup": [cell.id for cell in setup],
            "todo": [cell.id for cell in todo],
            "unfinished": any(_has_unfinished(engine_for(p)) for p in self._place.journals()),
            "runs": runs,
            "unasked": bool(runs and untouched)
            and not (under_way or stopped or more or unknown or foreign or held),
            "under_way": under_way,
            "foreign": foreign,
            "held": held,
            "unknown": unknown,
            "more": more,
            "stopped": stopped,
        }

    @property
    def _under_way(self) -> bool:
        running = self._cells.running
        waited = time.monotonic() - self._heard
        return bool(running and running.setting_up) or bool(self._pending and waited < CLAIM)

    def _stopped(self, todo: list[CodeCell]) -> Drawn | None:
        record = self._place.record
        fatal = record and record.get("setting_up")
        for cell in todo:
            source = cell.source.strip()
            if self._failed and self._failed[0] == source:
                return {"cell": cell.id, "error": self._failed[1]}
            if fatal == digest(source):
                return {"cell": cell.id, "error": None}
        return None

    def _waiting(self) -> tuple[int, bool]:
        """How many runs wait for set-up, and whether another user left any of them."""

        def look(engine: Engine) -> list[bool]:
            return engine.loop.read(
                lambda: [
                    bool(run.paused and run.paused.cause == "foreign")
                    for line, run in overview.awaiting_set_up(engine)
                    if not run.ended and (self.holding or missing_code(engine, line, run))
                ]
            )

        found = [mark for path in self._place.journals() for mark in look(engine_for(path))]
        return len(found), any(found)

    def begin(self, reports: list[dict[str, Any]], asked: bool, shown: bool) -> list[str]:
        """The cells for the caller to run. Of several pages that ask at once, one gets them."""
        count = self._cells.count
        time.sleep(0 if asked else QUIET)
        plan = self.plan(reports)
        by_id = {report["id"]: report["source"].strip() for report in reports}
        with self._lock:
            undisturbed = plan["unasked"] and count == self._cells.count
            if self._under_way or not (asked or undisturbed):
                return []
            for cell in plan["more"] if shown and plan["runs"] else ():
                sources.note(by_id[cell], allowed_in=self._folder)
            self._pending, self._failed = [by_id[cell] for cell in plan["todo"]], None
            self._heard, self.was_asked = time.monotonic(), self.was_asked or asked
            return list(plan["todo"])

    def cell_started(self, execution: Execution) -> None:
        source = execution.source.strip()
        if self._cells.kernel:
            sources.note(source)
            sources.touch(source)
        with self._lock:
            execution.setting_up = source in self._pending
            if execution.setting_up:
                self._pending.remove(source)
                self._mark(digest(source))
            elif not self._under_way:
                self._pending = []

    def now_in_a_run(self) -> None:
        """A death from here on is the run's doing, and counts against the run."""
        self._mark(None)

    def _mark(self, cell: str | None) -> None:
        """If the mark outlives this kernel, the next one knows which cell killed it."""
        if record := self._place.record:
            record.set(setting_up=cell)

    def cell_ended(
        self, execution: Execution, error: BaseException | None, built_agent: bool
    ) -> None:
        source = execution.source.strip()
        if self._cells.kernel is None:
            return
        variables = self._cells.variables.get(source, ())
        sources.note(source, built_agent=built_agent, variables=variables)
        record = self._place.record if self._place.is_found else None
        with self._lock:
            self._heard = time.monotonic()
            if record and record.get("setting_up") == digest(source):
                self._mark(None)
            if execution.setting_up and error:
                self._pending, self._failed = [], (source, shorten(explain(error), 300))
                self._failed_id = execution.cell_id
            elif self._failed and not error:
                is_mended = execution.cell_id and execution.cell_id == self._failed_id
                self._failed = None if is_mended or source == self._failed[0] else self._failed


def _has_unfinished(engine: Engine) -> bool:
    return engine.loop.read(lambda: bool(overview.awaiting_set_up(engine)))


def _is_held(engine: Engine) -> bool:
    def look() -> bool:
        return any(
            engine.ledger.catalog.holds_back(r.epoch) for _, r in overview.awaiting_set_up(engine)
        )

    return engine.loop.read(look)


def _code_cell(report: dict[str, Any], ran: sources.Ran | None) -> CodeCell:
    return CodeCell(
        report["id"],
        report["source"],
        report["chosen"],
        in_use=bool(ran or report["tagged"]),
        built_agent=bool(ran and ran.built_agent),
        variables=ran.variables if ran else frozenset(),
        ran_at=ran.at if ran else 0,
    )
