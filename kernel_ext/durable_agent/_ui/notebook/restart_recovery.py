"""Decides whether a notebook's set-up may run after a restart, and tracks its progress."""

import threading
import time
from collections.abc import Callable

from ..._client import Client, client_for
from ..._core.data import digest, shorten
from ..._display import models
from ..._inputs.namespace import namespace
from ..._records import sources
from ..._tools.caller import refuses_unsafe_calls
from ..._tools.values import explain
from ..setup.choice import CodeCell, set_up_cells
from ..views import overview
from .cells import Cells, Execution
from .location import NotebookLocation
from .restoring import SetUpStep, from_the_page, from_the_record

QUIET = 0.3
"""Seconds to wait before an automatic set-up. Restart and Run All sends a cell in this time."""
CLAIM = 15.0
"""If a page starts the set-up and then sends no cell for this many seconds, it counts as gone."""


class RestartRecovery:
    def __init__(self, cells: Cells, place: NotebookLocation) -> None:
        self._cells, self._place = cells, place
        self._lock = threading.RLock()
        self._pending: list[SetUpStep] = []
        self._running: SetUpStep | None = None
        self._done: set[str] = set()
        """The code of the steps that have succeeded."""
        self._heard = 0.0
        self._failed: tuple[SetUpStep, str] | None = None
        """The step that failed, and its error."""
        self.was_asked = False
        """The user has clicked Resume, which also releases runs that `%agent crash` held back."""
        self.on_release: Callable[[], None] = lambda: None
        for source in cells.sources if cells.kernel else ():
            sources.note(source, variables=cells.variables.get(source, ()))

    @property
    def holding(self) -> bool:
        """Whether set-up is incomplete. No run continues by itself until it is complete."""
        return bool(self._pending or self._failed)

    @property
    def _folder(self) -> str:
        """A cell's effect depends on where it runs, so permission is given for one folder."""
        return digest(str(self._place.folder))

    def plan(self, reports: list[models.CellReport]) -> models.SetUpPlan:
        return self._plan(reports)[0]

    def _plan(self, reports: list[models.CellReport]) -> tuple[models.SetUpPlan, list[SetUpStep]]:
        known = {report["id"]: sources.look_up(report["source"]) for report in reports}
        cells = [_code_cell(report, known[report["id"]]) for report in reports]
        setup = set_up_cells(cells)
        journals = [*map(client_for, self._place.journals())]
        steps = from_the_record(journals, cells) or from_the_page(setup)
        todo = [step for step in steps if not self._has_run(step)]
        more: dict[str, list[SetUpStep]] = {}
        unknown: dict[str, None] = {}
        for step in todo:
            ran = known[step.cell.id] if step.cell else None
            if step.cell and step.doubt and not (ran and self._folder in ran.allowed):
                more.setdefault(step.cell.id, []).append(step)
            if step.cell and ran is None and (step.is_whole or step.is_new):
                unknown[step.cell.id] = None
        with self._lock:
            if self._failed and not any(_is_alike(step, self._failed[0]) for step in todo):
                self._failed = None  # the cell has been deleted, or is no longer set-up
                self.on_release()
            under_way = self._under_way
            stopped = None if under_way else self._stopped(todo)
        runs, foreign = self._waiting() if todo and not self._cells.running else (0, False)
        held = bool(runs) and any(map(_is_held, journals))
        own = {step.cell.source.strip() for step in steps if step.cell}
        untouched = not (self._done or own & self._cells.sources.keys())
        plan: models.SetUpPlan = {
            "setup": [cell.id for cell in setup],
            "todo": list(dict.fromkeys(step.cell.id for step in todo if step.cell)),
            "restores": [step.variable for step in todo if step.variable],
            "partly": any(not step.is_whole for step in todo),
            "unfinished": any(map(_has_unfinished, journals)),
            "runs": runs,
            "unasked": bool(runs and untouched)
            and not (under_way or stopped or more or unknown or foreign or held),
            "under_way": under_way,
            "foreign": foreign,
            "held": held,
            "unknown": list(unknown),
            "more": {cell: shorten(some[0].doubt or "", 120) for cell, some in more.items()},
            "code": {
                cell: "\n".join(
                    step.code
                    for step in todo
                    if step.cell and step.cell.id == cell
                    if step.doubt or step.is_new or step.is_whole
                )
                for cell in [*more, *unknown]
            },
            "stopped": stopped,
        }
        return plan, todo

    def _has_run(self, step: SetUpStep) -> bool:
        if step.cell is None:
            return step.code in self._done or (step.variable in namespace() and not self._done)
        return step.code in self._done or step.cell.source.strip() in self._cells.succeeded

    @property
    def _under_way(self) -> bool:
        running = self._cells.running
        waited = time.monotonic() - self._heard
        return bool(running and running.setting_up) or bool(self._pending and waited < CLAIM)

    def _stopped(self, todo: list[SetUpStep]) -> models.SetUpFailure | None:
        record = self._place.record
        fatal = record and record.get("setting_up")
        for step in todo:
            cell = step.cell.id if step.cell else None
            if self._failed and self._failed[0].code == step.code:
                return {"cell": cell, "error": self._failed[1]}
            if fatal == digest(step.code):
                return {"cell": cell, "error": None}
        return None

    def _waiting(self) -> tuple[int, bool]:
        """How many runs wait for set-up, and whether another user left any of them."""

        def look(client: Client) -> list[bool]:
            return client.read(
                lambda: [
                    bool(run.paused and run.paused.cause == "foreign")
                    for state, run in overview.awaiting_set_up(client)
                    if not run.ended
                    and (
                        self.holding or client.missing_code(state, run) or client.is_unverified(run)
                    )
                ]
            )

        found = [mark for path in self._place.journals() for mark in look(client_for(path))]
        return len(found), any(found)

    def begin(
        self, reports: list[models.CellReport], asked: bool, shown: bool
    ) -> list[models.SetUpStep]:
        """Return the steps for the caller to run. If several pages ask at once, one gets them."""
        count = self._cells.count
        time.sleep(0 if asked else QUIET)
        plan, todo = self._plan(reports)
        by_id = {report["id"]: report["source"].strip() for report in reports}
        with self._lock:
            undisturbed = plan["unasked"] and count == self._cells.count
            if self._under_way or not (asked or undisturbed):
                return []
            if shown and plan["runs"]:
                for cell in plan["more"]:
                    sources.note(by_id[cell], allowed_in=self._folder)
            self._pending, self._failed = list(todo), None
            self._heard = time.monotonic()
            self.was_asked = self.was_asked or asked
        return [
            {
                "cell": step.cell.id if step.cell else None,
                "code": None if step.is_whole else step.code,
                "variable": step.variable,
            }
            for step in todo
        ]

    def cell_started(self, execution: Execution) -> None:
        source = execution.source.strip()
        with self._lock:
            step = self._running = next((s for s in self._pending if s.code == source), None)
            if step:
                self._pending.remove(step)
                self._mark(digest(source))
                execution.setting_up, execution.is_partial = True, not step.is_whole
            elif not self._under_way:
                self._pending = []
        refuses_unsafe_calls.set(execution.is_partial)
        if step and step.cell and execution.is_partial:
            # A prompt that the statement sends belongs to the cell that the statement is from.
            execution.source = step.cell.source
            execution.cell_id = execution.cell_id or step.cell.id
        elif self._cells.kernel and not execution.is_partial:
            sources.note(source)
            sources.touch(source)

    def now_in_a_run(self) -> None:
        """Clear the set-up mark: from now on, a kernel death counts against the run."""
        self._mark(None)

    def _mark(self, cell: str | None) -> None:
        """Record the running set-up step, so that the next kernel knows if it killed this one."""
        if record := self._place.record:
            record.set(setting_up=cell)

    def cell_ended(
        self, execution: Execution, error: BaseException | None, built_agent: bool
    ) -> None:
        source, step = execution.source.strip(), self._running
        refuses_unsafe_calls.set(False)
        if self._cells.kernel is None:
            return
        if not execution.is_partial:
            variables = self._cells.variables.get(source, ())
            sources.note(source, built_agent=built_agent, variables=variables)
        record = self._place.record if self._place.is_found else None
        with self._lock:
            self._heard = time.monotonic()
            if record and record.get("setting_up") == digest(step.code if step else source):
                self._mark(None)
            if step and error:
                self._pending, self._failed = [], (step, shorten(explain(error), 300))
            elif step:
                self._done.add(step.code)
            elif self._failed and not error and (cell := self._failed[0].cell):
                is_same_cell = execution.cell_id == cell.id or source == cell.source.strip()
                if is_same_cell:
                    self._failed = None


def _is_alike(step: SetUpStep, other: SetUpStep) -> bool:
    is_same_cell = bool(step.cell and other.cell and step.cell.id == other.cell.id)
    return is_same_cell or step.code == other.code


def _has_unfinished(client: Client) -> bool:
    return client.read(lambda: bool(overview.awaiting_set_up(client)))


def _is_held(client: Client) -> bool:
    def look() -> bool:
        return any(client.catalog.holds_back(r.epoch) for _, r in overview.awaiting_set_up(client))

    return client.read(look)


def _code_cell(report: models.CellReport, ran: sources.Ran | None) -> CodeCell:
    return CodeCell(
        report["id"],
        report["source"],
        report["chosen"],
        in_use=bool(ran or report["tagged"]),
        built_agent=bool(ran and ran.built_agent),
        variables=ran.variables if ran else frozenset(),
        ran_at=ran.at if ran else 0,
    )
