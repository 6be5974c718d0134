"""Shuts down cleanly before a kernel restart, and continues unfinished runs after one."""

import contextlib
import inspect
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from ..._api.journal import Journal
from ..._core.errors import DurableAgentError, JournalBusy
from ..._features.children import ownership
from ..._features.inputs import input_records
from ..._runtime import commands
from ..._runtime.agents import registry
from ..._runtime.engine import Engine, close_all, engines
from ..._runtime.run_status import missing_code, standing
from .cells import Cells
from .location import NotebookLocation
from .page import Page
from .restart_records import RestartRecorder

IDLE = 0.3
"""With no new cell for this long, Run All is over and the kernel counts as idle."""
VERIFYING = 30.0
"""How many seconds to wait for a run's values to be compared, before the run is reported."""
GRACE = 2.0
"""Jupyter sends SIGTERM 2.5 seconds after it asks for a shutdown."""


def leave_on_shutdown(kernel: Any, recorder: RestartRecorder) -> None:
    """Close the journals when the kernel is asked to shut down.

    `atexit` is not enough: it does not run while a thread of the user's is still alive.
    """
    Engine.grace = GRACE
    shut_down = kernel.control_handlers["shutdown_request"]

    async def leave_first(*request: Any) -> None:
        now = time.monotonic()
        Engine.leaving = True
        for engine in engines():
            engine.begin_closing()
            with contextlib.suppress(DurableAgentError):
                commands.lift_restart_stops(engine, now)
        recorder.before_exit()
        close_all()
        result = shut_down(*request)
        if inspect.isawaitable(result):
            await result

    kernel.control_handlers["shutdown_request"] = leave_first


def resume_now(
    engine: Engine,
    sessions: Iterable[str] | None = None,
    allowed: Callable[[], bool] = lambda: True,
    *,
    even_held: bool = True,
) -> list[str]:
    """Continue the runs whose code is defined. Return a message for each run newly continued."""
    ledger, scheduler = engine.ledger, engine.scheduler

    def ready() -> list[str]:
        entries = ledger.catalog.sessions
        found = []
        ledger.load(s for s in (entries if sessions is None else ()) if entries[s].unfinished)
        for session in entries if sessions is None else sessions:
            head = ledger.state_of(session).head if session in scheduler.driven else None
            if session in scheduler.lacking or (head and head.paused and head.paused.changed):
                found.append(session)
            elif not scheduler.runs(session) and ledger.entry(session).unfinished:
                state = ledger.state_of(session)
                if any(ownership.owners(ledger, state)):
                    continue  # a child run continues with its parent
                if state.head and not engine.coordinator.may_take_up(state, state.head):
                    continue
                if state.head and not even_held and ledger.catalog.holds_back(state.head.epoch):
                    continue
                if state.head and not (entries[session].archived or state.head.ended):
                    found += [] if missing_code(engine, state, state.head) else [session]
        return found

    def resume() -> list[str]:
        if not allowed():
            return []
        taken = []
        for session in ready():
            head = ledger.state_of(session).head
            if session not in scheduler.driven and head and not head.paused:
                taken.append(session)
            commands.resume_by_itself(engine, session)
        return taken

    def report(session: str) -> str:
        state, name = ledger.state_of(session), ledger.entry(session).name
        now = standing(engine, state, state.head) if state.head else None
        if now and now.status in ("paused", "waiting"):
            return f"The unfinished run in {name!r} is {now.status}. {now.reason}"
        return f"Going on with the unfinished run in {name!r}."

    taken = engine.loop.call(resume) if engine.loop.read(ready) else []
    if taken:
        engine.wait_for(None, lambda: not any(map(scheduler.jobs.outstanding, taken)), VERIFYING)
    return engine.loop.read(lambda: [report(session) for session in taken])


class Resumer:
    def __init__(
        self, cells: Cells, place: NotebookLocation, page: Page, recorder: RestartRecorder
    ) -> None:
        self._cells, self._place, self._page, self._recorder = cells, place, page, recorder

    def when_idle(self) -> None:
        if registry.all():
            self._schedule(self._cells.count, IDLE)

    def _schedule(self, count: int, delay: float) -> None:
        timer = threading.Timer(delay, self._resume, [count])
        timer.daemon = True
        timer.start()

    def _resume(self, count: int) -> None:
        def idle() -> bool:
            held = self._page.recovery.holding
            return self._cells.count == count and not (held or Engine.leaving)

        reports: list[str] = []
        asked = self._page.recovery.was_asked
        if idle() and self._place.written_to():
            self._place.note_use()
            self._recorder.keep_now()
        paths = self._place.written_to() if idle() else []
        for path in paths:
            try:
                if path.exists():
                    engine = Journal._at(path)._engine
                    input_records.refresh(engine)
                    reports += resume_now(engine, allowed=idle, even_held=asked)
                    engine.refresh_watchers()
            except JournalBusy:
                self._schedule(count, 2.0)
            except DurableAgentError:
                continue  # the next prompt shows this error and its remedy
        if reports and idle() and not self._page.is_attached:
            more = [f"… and {len(reports) - 5} more."] if len(reports) > 5 else []
            print(
                "\n".join([*reports[:5], *more, "`%agent show NAME` shows a session."]), flush=True
            )
