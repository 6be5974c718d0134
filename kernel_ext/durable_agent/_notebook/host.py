"""The host for IPython: a kernel, or the terminal."""

import contextlib
import sys
import threading
from pathlib import Path
from typing import Any

from .._api import host
from .._api.run import Run
from .._api.session import Session
from .._core.errors import DurableAgentError
from .._core.matching import Asker, Cell, Click
from .._runtime import capture, commands
from .._runtime.agents import registry
from .._runtime.calls import current_flight
from .._runtime.engine import Engine, engines
from .._runtime.prompts import Notice, Ticket
from . import finding, restarts
from .cells import Cells
from .outputs import Outputs
from .picture import Panel


class KernelHost:
    interactive = True

    def __init__(self, shell: Any, cells: Cells) -> None:
        self.chosen_journal: Path | None = None
        """Set by `%agent journal PATH`."""
        self.outputs = Outputs(cells)
        self._shell, self._cells = shell, cells
        self._notebook: Path | None = None
        self._default: Path | None = None
        self._announced: set[Path] = set()
        self._runs: dict[Run, None] = {}
        """Those that the running cell has started or waited for."""
        self._resumer = restarts.Resumer(cells, self.journal)
        self._defined = registry.clock
        registry.is_kept = self._has_variable_for
        cells.on_start, cells.on_end = self.outputs.cell_started, self._cell_ended
        Engine.holder = "a Jupyter kernel" if cells.kernel else "an IPython session"
        if cells.kernel:
            restarts.leave_on_shutdown(cells.kernel)
            for name in ("raw_input", "getpass"):
                setattr(cells.kernel, name, capture.refuse_in_tools(getattr(cells.kernel, name)))

    @property
    def execution(self) -> int:
        return self._cells.count

    @property
    def waits_alone(self) -> bool:
        return threading.current_thread() is threading.main_thread()

    @property
    def hears_clicks_in_await(self) -> bool:
        if self._cells.kernel is None or self._cells.last.unattended:
            return False
        return tuple(sys.modules["ipykernel"].version_info[:2]) >= (7, 4)

    def journal(self) -> Path:
        named = self.chosen_journal or host.journal_from_environment()
        if named is None:
            self._find_notebook()
        path = named or self._default
        assert path is not None
        return path

    def _find_notebook(self) -> None:
        """Once, so that `%cd` does not move the journal."""
        if self._default is not None:
            return
        if self._cells.kernel:
            self._notebook = finding.find_notebook(
                Path(self._shell.starting_dir),
                list(self._cells.sources),
                told=self._shell.user_ns.get("__vsc_ipynb_file__"),
                unattended=self._cells.last.unattended,
                has_ids=bool(self._cells.last.cell_id),
            )
        if self._notebook:
            self._default = finding.journal_beside(self._notebook)
            Engine.holder = f"the kernel of {self._notebook.name}"
        else:
            self._default = host.resolve(host.DEFAULT_JOURNAL)

    def asker(self, *, magic: bool = False) -> Asker:
        running = self._cells.calling
        if running is None or current_flight.get():
            return Click()
        # An agent with a journal of its own can do without knowing its notebook.
        with contextlib.suppress(DurableAgentError):
            self._find_notebook()
        saved = finding.saved_cells(self._notebook) if self._notebook else {}
        cell_id = running.cell_id
        in_order = cell_id is None and self._cells.kernel is not None
        if in_order:
            twins = [
                key for key, source in saved.items() if source.strip() == running.source.strip()
            ]
            cell_id = twins[running.repeats % len(twins)] if twins else None
        running.prompts += magic
        ordinal = running.prompts - magic
        return Cell(running.number, cell_id, running.source, in_order, saved, ordinal)

    def show(self, run: Run, ticket: Ticket | None) -> None:
        if self._cells.calling is None or current_flight.get():
            return
        self._runs[run] = None
        if self.waits_alone:
            notices = [*self.announce(run._engine.path), *(ticket.notices if ticket else ())]
            self.outputs.show(Panel(run._engine, run._session, run._id, notices, ticket))

    def announce(self, journal: Path) -> list[Notice]:
        """The first output names the file."""
        if journal in self._announced:
            return []
        self._announced.add(journal)
        beside = journal.parent == Path(self._shell.starting_dir).resolve()
        notices = [Notice(f"Journal: {journal.name if beside else journal}")]
        if warning := finding.warning_about(journal):
            notices.append(Notice(warning, "warning"))
        return notices

    def waiting_for(self, run: Run) -> None:
        if self._cells.calling:
            self._runs[run] = None
        # A kernel that waits will not be idle, and that is all that the run was waiting for.
        restarts.resume_now(run._engine, [run._session])

    def display(self, handle: object) -> None:
        assert isinstance(handle, Run | Session)
        panel = Panel.of(handle)
        panel.notices += self.announce(panel.engine.path)
        self.outputs.show(panel, asked=True)

    def _has_variable_for(self, agent: object) -> bool:
        for name, value in list(self._shell.user_ns.items()):
            held = [value]
            if type(value) in (list, tuple, dict) and len(value) <= 100 and name != "Out":
                held = list(value.values() if isinstance(value, dict) else value)
            if not name.startswith("_") and any(item is agent for item in held):
                return True
        return False

    def _cell_ended(self, stopped: bool) -> None:
        if self._defined != registry.clock:
            # Only now has a new agent taken the old one's variable.
            self._defined = registry.clock
            for engine in engines():
                engine.reconsider()
        runs, self._runs = self._runs, {}
        for run in runs if stopped else ():
            with contextlib.suppress(DurableAgentError):
                run._command(commands.stop)
        self.outputs.cell_ended()
        self._resumer.when_idle()
