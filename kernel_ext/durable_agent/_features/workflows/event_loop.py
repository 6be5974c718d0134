"""The event loop of an async workflow. It has no I/O and no clock, so it is deterministic.

Its timers are sleep steps in the journal, which makes `asyncio.sleep` and `asyncio.timeout`
durable.
"""

import asyncio
import contextlib
import functools
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from contextvars import Context
from typing import Any, Protocol

from ..._core import limits
from ..._core.errors import InvalidInput
from ..._tools.function import FunctionTool
from .progress import StepRequest


class Pending(Protocol):
    """A step that the function has asked for."""

    on_end: list[Callable[[], object]]

    def drop(self) -> None: ...

    def __await__(self) -> Generator[Any, None, Any]: ...


class Steps(Protocol):
    """What the loop needs from the `WorkflowInstance` that it belongs to."""

    def next_outcome(self) -> None: ...

    def ask(self, call: StepRequest, read: Callable[[Any], Any]) -> Pending: ...

    def ask_for(
        self, tool: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Pending: ...


MOST_ROUNDS = 100
"""How many times `unwind` cancels the tasks, because a task can catch its cancellation."""


class WorkflowEventLoop(asyncio.BaseEventLoop):
    def __init__(self, instance: Steps) -> None:
        super().__init__()
        self.set_debug(False)
        self._instance = instance
        self._due: deque[asyncio.Handle] = deque()
        self._sleeps: dict[int, Pending] = {}
        self._tasks: dict[asyncio.Future[Any], None] = {}

    def drive(self, awaitable: Awaitable[Any]) -> Any:
        asyncio._set_running_loop(self)  # noqa: SLF001 (the only way for a custom loop to do this)
        main = asyncio.ensure_future(awaitable, loop=self)
        while True:
            self._run_due()
            if main.done():
                return main.result()
            self._instance.next_outcome()

    def _run_due(self) -> None:
        while self._due:
            if not (handle := self._due.popleft()).cancelled():
                handle._run()  # noqa: SLF001 (a handle has no public way to run its callback)

    def unwind(self) -> None:
        """Cancel all asyncio tasks now, and close the loop.

        Otherwise the garbage collector would unwind them later, on a thread where a call of a
        workflow task would really run.
        """
        for _ in range(MOST_ROUNDS):
            for task in [*self._tasks]:
                task.cancel()
            with contextlib.suppress(BaseException):
                self._run_due()
            if not (self._tasks or self._due):
                break
        asyncio._set_running_loop(None)  # noqa: SLF001 (as in `drive`)
        self.close()

    def is_running(self) -> bool:
        try:
            return asyncio.get_running_loop() is self
        except RuntimeError:
            return False

    def time(self) -> float:
        return 0.0

    def create_task(self, coro: Any, **options: Any) -> Any:
        task = super().create_task(coro, **options)
        self._tasks[task] = None
        task.add_done_callback(lambda done: self._tasks.pop(done))
        return task

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        self._due.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: Any = None
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        seconds = min(max(when, 0.0), limits.WAIT)
        call = StepRequest("sleep", "sleep", {"seconds": float(seconds)}, seconds=seconds)
        asked = self._sleeps[id(handle)] = self._instance.ask(call, lambda step: None)
        asked.on_end += [lambda: self._sleeps.pop(id(handle)), lambda: self._due.append(handle)]
        return handle

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        if asked := self._sleeps.get(id(handle)):
            asked.drop()

    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., Any], *args: Any
    ) -> Any:
        """Turn `asyncio.to_thread(task, ...)` into a step.

        That is the usual way for async code to make a sync call in parallel.
        """
        kwargs: dict[str, Any] = {}
        while isinstance(func, functools.partial):
            args, kwargs = (*func.args, *args), func.keywords | kwargs
            func = func.func
            if isinstance(getattr(func, "__self__", None), Context):
                func, args = args[0], args[1:]
        launcher: Any = getattr(func, "__self__", None)
        if hasattr(launcher, "__definition__") and func.__name__ == "run":
            return asyncio.ensure_future(launcher.start(*args, **kwargs), loop=self)
        if not isinstance(func, FunctionTool):
            raise _not_a_step("use a thread")
        return asyncio.ensure_future(self._instance.ask_for(func, args, kwargs), loop=self)

    def call_soon_threadsafe(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        raise _not_a_step("hear from a thread")

    def _no_io(self, *args: Any, **kwargs: Any) -> Any:
        raise _not_a_step("use the network or start a process")

    create_connection = create_server = sock_connect = subprocess_exec = subprocess_shell = _no_io

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Log nothing. Each failure is already a step, and would be logged at every replay."""


def _not_a_step(what: str) -> InvalidInput:
    return InvalidInput(f"A workflow cannot {what}, since it is replayed. Do that in a task.")
