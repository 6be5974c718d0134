"""Tracks which cell is running, and which cells have run."""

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
"""Name prefixes of pooled threads. They outlive a cell, and work for whichever cell is running."""


@dataclass
class History:
    """The facts about one cell execution that go into this kernel's record."""

    source: str
    last_line: int | None = None
    """The last line that the cell is known to have reached. None if it ran to its end."""
    failed: bool = False
    builders: set[tuple[int, str]] = field(default_factory=set)
    """The lines that built or changed agents, each with an agent's name."""
    variables: set[str] = field(default_factory=set)


@dataclass
class Execution:
    number: int
    source: str
    cell_id: str | None
    """The id that the front end sent. nbclient, papermill and consoles send none."""
    repeats: int
    """How often this source had been run before."""
    unattended: bool
    """No user is present: the front end accepts no input."""
    message: str | None
    earlier_threads: set[threading.Thread] = field(default_factory=lambda: {*threading.enumerate()})
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    setting_up: bool = False
    prompts: int = 0
    """The number of `%%agent` prompts that the cell has sent."""
    outputs: int = 0
    """The number of timelines and batches that the cell has shown."""
    is_partial: bool = False
    """The code is a part of a cell, or restores a value. The page does not show its output."""


class Cells:
    last: Execution

    def __init__(self, shell: Any) -> None:
        self.kernel = getattr(shell, "kernel", None)
        self.count = 0
        self.running: Execution | None = None
        self.sources: Counter[str] = Counter()
        self.history: list[History] = []
        self.executions: dict[str, int] = {}
        """The number of each cell's latest execution, by cell id."""
        self._names = shell.user_ns
        self.succeeded: set[str] = set()
        self.variables: dict[str, set[str]] = {}
        """The environment variables that each cell set, by the cell's source."""
        self.on_start: Callable[[Execution], None] = lambda execution: None
        self.on_end: Callable[[Execution, BaseException | None], None] = lambda *_: None
        self._depth = 0
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)

        # The extension is loaded in the middle of a cell, and earlier cells may have run.
        request = self._request()
        source = request.get("content", {}).get("code", "")
        if shell.history_manager:
            for earlier in shell.history_manager.input_hist_raw:
                if earlier.strip() and earlier.strip() != source.strip():
                    self.sources[earlier.strip()] += 1
                    self.history.append(History(earlier))
        self.succeeded.update(self.sources)
        if request.get("content", {}).get("silent"):
            self.last = Execution(0, "", None, 0, unattended=False, message=None)  # not a cell
        else:
            self._begin(source, request)

    @property
    def calling(self) -> Execution | None:
        """The cell that the calling code belongs to. None on a thread left by an earlier cell."""
        thread, running = threading.current_thread(), self.running
        is_shared = thread is threading.main_thread() or thread.name.startswith(_POOLS)
        return running if running and (is_shared or thread not in running.earlier_threads) else None

    def note_progress(self, agent: str | None = None) -> None:
        """Record the running cell's current line, where it sends a prompt or builds `agent`."""
        line = self._line_in(traceback.walk_stack(sys._getframe()))
        if self.calling and line is not None:
            ran = self.history[-1]
            ran.last_line = max(ran.last_line or 0, line)
            if agent:
                ran.builders.add((line, agent))

    def _line_in(self, frames: Iterable[tuple[FrameType, int]]) -> int | None:
        """The line number in the cell's top-level code. `frames` are ordered innermost first."""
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
        self.count += 1
        self._depth = 1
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
        if cell_id:
            self.executions[str(cell_id)] = self.count
        self.on_start(self.running)

    def _after(self, result: Any) -> None:
        self._depth -= 1
        if (ended := self.running) and self._depth <= 0:
            error = KeyboardInterrupt() if result is None else None
            error = error or result.error_before_exec or result.error_in_exec
            source = ended.source.strip()
            if changed := {key for key, _ in os.environ.items() - ended.environment.items()}:
                self.variables[source] = changed
            ran = self.history[-1]
            frames = traceback.walk_tb(error.__traceback__ if error else None)
            ran.variables, ran.failed = changed, bool(error)
            ran.last_line = (self._line_in(reversed([*frames])) or 0) if error else None
            if not (error or ended.is_partial):
                self.succeeded.add(source)
            try:
                self.on_end(ended, error)
            finally:
                self.running = None
