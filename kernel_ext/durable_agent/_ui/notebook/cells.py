"""Which cell is running, and which have run."""

import os
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

_POOLS = ("ThreadPoolExecutor", "asyncio_", "subshell")
"""Threads that outlive a cell, but work for whichever cell gives them a job."""


@dataclass
class History:
    """What is kept of each execution, for the record of this kernel."""

    source: str
    last_line: int | None = None
    """As far as it is known to have got. None if it ran to its end."""
    failed: bool = False
    builders: set[tuple[int, str]] = field(default_factory=set)
    """The lines that built or changed agents, each with an agent's name."""
    variables: set[str] = field(default_factory=set)


@dataclass
class Execution:
    number: int
    source: str
    cell_id: str | None
    """As the front end sent it. nbclient, papermill and consoles send none."""
    repeats: int
    """How often this source had been run before."""
    unattended: bool
    """No person is there: the front end takes no input."""
    message: str | None
    earlier_threads: set[threading.Thread] = field(default_factory=lambda: {*threading.enumerate()})
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    setting_up: bool = False
    prompts: int = 0
    """How many `%%agent` prompts it has sent."""
    outputs: int = 0
    """How many timelines and batches it has shown."""
    is_partial: bool = False
    """It is a part of a cell, or a restored value, and the page does not show it."""


class Cells:
    last: Execution

    def __init__(self, shell: Any) -> None:
        self.kernel = getattr(shell, "kernel", None)
        self.count = 0
        self.running: Execution | None = None
        self.sources: Counter[str] = Counter()
        self.history: list[History] = []
        self.executions: dict[str, int] = {}
        """By id, each cell's latest."""
        self._names = shell.user_ns
        self.succeeded: set[str] = set()
        self.variables: dict[str, set[str]] = {}
        """By source, the environment variables that it set."""
        self.on_start: Callable[[Execution], None] = lambda execution: None
        self.on_end: Callable[[Execution, BaseException | None], None] = lambda *_: None
        self._depth = 0
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)

        # We are loaded in the middle of a cell, and earlier ones may have run.
        request = self._request()
        source = request.get("content", {}).get("code", "")
        for earlier in shell.history_manager.input_hist_raw if shell.history_manager else ():
            if earlier.strip() and earlier.strip() != source.strip():
                self.sources[earlier.strip()] += 1
                self.history.append(History(earlier))
        self.succeeded.update(self.sources)
        if request.get("content", {}).get("silent"):
            self.last = Execution(0, "", None, 0, unattended=False, message=None)  # it is no cell
        else:
            self._begin(source, request)

    @property
    def calling(self) -> Execution | None:
        """The cell that the calling code is part of. A thread that an earlier one left is not."""
        thread, running = threading.current_thread(), self.running
        lent = thread is threading.main_thread() or thread.name.startswith(_POOLS)
        return running if running and (lent or thread not in running.earlier_threads) else None

    def note_progress(self, agent: str | None = None) -> None:
        """The running cell sends a prompt from its present line, or builds this agent there."""
        line = self._line_in(traceback.walk_stack(sys._getframe()))
        if self.calling and line is not None:
            ran = self.history[-1]
            ran.last_line = max(ran.last_line or 0, line)
            ran.builders |= {(line, agent)} if agent else set()

    def _line_in(self, frames: Iterable[tuple[FrameType, int]]) -> int | None:
        """Of the cell's top level. `frames` come innermost first."""
        in_cell = ((f.f_code.co_name, line) for f, line in frames if f.f_globals is self._names)
        return next(
            (line for name, line in in_cell if name.startswith(("<module>", "<cell"))), None
        )

    def _request(self) -> dict[str, Any]:
        request: dict[str, Any] = self.kernel.get_parent("shell") if self.kernel else {}
        return request

    def _before(self, info: Any) -> None:
        request = self._request()
        # Magics such as %%capture run a cell inside the cell.
        if self.running and self.running.message == request.get("header", {}).get("msg_id"):
            self._depth += 1
        else:
            self._begin(info.raw_cell or "", request)

    def _begin(self, source: str, request: dict[str, Any]) -> None:
        cell_id = (request.get("metadata") or {}).get("cellId")
        self.count, self._depth = self.count + 1, 1
        self.running = self.last = Execution(
            self.count,
            source,
            str(cell_id) if cell_id else None,
            self.sources[source.strip()],
            unattended=not cell_id and not request.get("content", {}).get("allow_stdin", True),
            message=request.get("header", {}).get("msg_id"),
        )
        self.sources[source.strip()] += 1
        self.history.append(History(source, last_line=0))
        self.executions |= {str(cell_id): self.count} if cell_id else {}
        self.on_start(self.running)

    def _after(self, result: Any) -> None:
        self._depth -= 1
        if (ended := self.running) and self._depth <= 0:
            error = KeyboardInterrupt() if result is None else None
            error = error or result.error_before_exec or result.error_in_exec
            source = ended.source.strip()
            if changed := {key for key, _ in os.environ.items() - ended.environment.items()}:
                self.variables[source] = changed
            ran, frames = (
                self.history[-1],
                traceback.walk_tb(error.__traceback__ if error else None),
            )
            ran.variables, ran.failed = changed, bool(error)
            ran.last_line = (self._line_in(reversed([*frames])) or 0) if error else None
            self.succeeded |= set() if error or ended.is_partial else {source}
            try:
                self.on_end(ended, error)
            finally:
                self.running = None
