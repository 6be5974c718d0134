"""Makes a model call or tool call, off the commit loop, and collects its output and result."""

import asyncio
import contextlib
import inspect
import threading
import time
import traceback
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _threads
from .._core import limits
from .._core.data import Json
from .._core.errors import DocumentError, FatalError
from .._core.events import Usage
from .._core.retries import Failure, Trouble
from .._integrations.models.interface import Completion, Model, ModelError, Request, checked
from .._secrets.masking import masked_ends, masked_start, settled
from .._tools import raised
from .._tools.caller import current_caller
from .._tools.context import ObservedContext
from .._tools.document import Document, dump
from .._tools.exact_arrays import Unstorable
from .._tools.interface import Interrupted, Tool
from .._tools.rich import Presentation, present
from .._tools.values import explain
from . import capture

if TYPE_CHECKING:
    from .._features.inputs.input_records import CallRecord
    from .engine import Engine

SILENCE = 60.0
"""Seconds without any output after which a call is reported as silent."""
_PACKAGE = str(Path(__file__).parent.parent)


@dataclass(frozen=True, slots=True)
class Success:
    output: Json
    usage: Usage | None = None
    documents: dict[type[Document], Json] = field(default_factory=dict)
    shown: Presentation | None = None


@dataclass(eq=False)
class RunningAttempt:
    """One attempt in progress."""

    session: str
    step_id: str
    step: int
    attempt: int
    on_end: Callable[["RunningAttempt", Success | Failure], None]
    on_activity: Callable[["RunningAttempt", bool], None]
    """Called on new output. The flag is True if there is text to store and none was waiting."""
    engine: "Engine | None" = None
    key: str = ""
    """The call's idempotency key."""
    address: str | None = None
    retries: int = 0
    echo: bool = False
    given_up: threading.Event = field(default_factory=threading.Event)
    streamed: list[str] = field(default_factory=list)
    last_sign: float = field(default_factory=time.monotonic)
    prompts: int = 0
    """How many runs the tool has started."""
    record: "CallRecord | None" = None
    context: Context | None = None
    """The context of the code that asked for the run."""
    is_task: bool = False
    has_effect: bool = False
    """Whether the call has a side effect, even if the tool is safe to repeat."""
    _printed: list[str] = field(default_factory=list)
    _held: str = ""
    """Printed text that is not stored yet, because it may be the start of a secret."""
    _reply_stored: int = 0
    _reply_waits: bool = False
    _room: int = limits.PRINTED
    _printing: threading.Lock = field(default_factory=threading.Lock)
    _task: Future[None] | None = None

    @property
    def silent(self) -> bool:
        return time.monotonic() - self.last_sign > SILENCE

    def abandon(self) -> None:
        """Cancel an async call. A thread cannot be cancelled, so it is left to finish by itself."""
        self.given_up.set()
        if self._task:
            self._task.cancel()

    def take_printed(self, *, last: bool) -> str:
        with self._printing:
            text, self._printed = self._held + "".join(self._printed), []
            end = len(text) if last else settled(text)
            self._held = text[end:]
        return text[:end]

    def put_back(self, text: str) -> None:
        with self._printing:
            self._held = text + self._held

    def take_streamed(self) -> str:
        self._reply_waits = False
        text, start = "".join(self.streamed), self._reply_stored
        self._reply_stored = max(settled(text, forms=False), start)
        return text[start : self._reply_stored]

    def put_back_streamed(self, text: str) -> None:
        self._reply_stored -= len(text)

    def _print(self, text: str) -> bool:
        self.last_sign = time.monotonic()
        with self._printing:
            first = not self._printed
            if not text or self._room <= 0:
                return self.echo
            self._printed.append(text if len(text) < self._room else masked_start(text, self._room))
            self._room -= len(text)
            if self._room <= 0:
                self._printed.append(f"\n[Only the first {limits.PRINTED:,} characters are kept.]")
        if first:
            self.on_activity(self, True)
        return self.echo

    def _stream(self, text: str) -> None:
        self.last_sign = time.monotonic()
        if text:
            self.streamed.append(text)
            first = not self._reply_waits
            self._reply_waits = True
            self.on_activity(self, first)

    def _run_on(self, loop: str, coroutine: Coroutine[Any, Any, None]) -> None:
        self._task = asyncio.run_coroutine_threadsafe(coroutine, _threads.event_loop(loop))
        if self.given_up.is_set():  # abandoned before there was a task to cancel
            self._task.cancel()

    def _was_stopped(self, error: BaseException) -> bool:
        """Whether the runtime ended the call. The call's own code can also cancel or exit."""
        stopped = self.given_up.is_set() and isinstance(error, asyncio.CancelledError)
        return stopped or isinstance(error, GeneratorExit)

    def stored(self, tool: Any, value: object) -> Json:
        """The result as JSON. A task's result must load back exactly; a tool's is for a model."""
        return tool.result.dump(value) if self.is_task else tool.store(value)

    def call_model(self, model: Model, request: Request, first: Callable[[], None]) -> None:
        def begin() -> object:
            first()
            return model.complete(request, self._stream)

        def end(completion: Completion) -> Success:
            reply, usage = checked(completion)
            return Success(reply.to_json(), usage)

        is_async = inspect.iscoroutinefunction(model.complete)
        self._call("models", is_async, begin, end, _model_failure)

    def call_tool(
        self, tool: Tool, arguments: Json, context: ObservedContext, documents: dict[str, Document]
    ) -> None:
        needs: tuple[str, ...] = getattr(tool, "services", ())

        def begin() -> Any:
            current_attempt.set(self)
            current_caller.set(None)
            capture.sink.set(self._print)
            if self.record:
                self.record.begin(tool.dependencies(arguments))
            if not (needs and self.engine):
                return tool.call(arguments, context, documents)
            with contextlib.ExitStack() as stack:
                given = stack.enter_context(
                    self.engine.scheduler.services.lease(needs, self.session)
                )
                context.__services__.update(given)
                value = tool.call(arguments, context, documents)
                return _holding(stack.pop_all(), value) if inspect.isawaitable(value) else value

        def end(value: object) -> Success | Failure:
            try:
                output = self.stored(tool, value)
                changed = {type(document): dump(document) for document in documents.values()}
            except Unstorable as why:
                message = f"The task ran, but its result cannot be stored as it is: {why}."
                if tool.undo:
                    message += " It will not be undone."
                return Failure(message, trouble="fatal")
            except DocumentError as error:
                return Failure(f"The tool ran. {error}", trouble="fatal")
            return Success(output, None, changed, present(value))

        def finish() -> None:
            self.has_effect |= context.has_given_key
            if self.record:
                self.record.end()

        capture.install()
        # Users' coroutines have their own event loop, so one that blocks delays no model call. A
        # service may block while it starts, so a call that needs one starts on a thread.
        self._call("tools", tool.is_async and not needs, begin, end, _tool_failure, finish)

    def _call(
        self,
        loop: str,
        is_async: bool,
        begin: Callable[[], Any],
        end: Callable[[Any], Success | Failure],
        failure: Callable[[BaseException], Failure],
        finish: Callable[[], None] = lambda: None,
    ) -> None:
        def start() -> Any:
            for prelude in preludes:
                prelude(self)
            return begin()

        async def run_async(make: Callable[[], Awaitable[object]]) -> None:
            try:
                result = end(await make())
            except BaseException as error:
                if self._was_stopped(error):
                    finish()
                    if self.record:
                        self.record.post()
                    return
                result = failure(error)
            finish()
            self.on_end(self, result)

        def run() -> None:
            try:
                value = start()
                if inspect.isawaitable(value):
                    return self._run_on(loop, run_async(lambda: value))  # in this context
                result = end(value)
            except BaseException as error:
                result = failure(error)
            finish()
            return self.on_end(self, result)

        if is_async:
            (self.context or Context()).copy().run(self._run_on, loop, run_async(start))
        else:
            _threads.spawn(run, self.context)


current_attempt: ContextVar[RunningAttempt | None] = ContextVar(
    "durable_agent_flight", default=None
)

preludes: list[Callable[[RunningAttempt], None]] = []
"""Callbacks that run at the start of each call, in the call's own context."""


def _holding(stack: contextlib.ExitStack, awaitable: Awaitable[object]) -> Awaitable[object]:
    """Wrap `awaitable` so that `stack` stays open until it has finished."""

    async def hold() -> object:
        with stack:
            return await awaitable

    coroutine = hold()
    weakref.finalize(coroutine, _threads.spawn, stack.close).atexit = False  # if it never starts
    return coroutine


def _model_failure(error: BaseException) -> Failure:
    if isinstance(error, ModelError):
        return Failure(str(error), None, error.trouble, error.retry_after, usage=error.usage)
    return Failure(f"The model raised {explain(error)}", _trace(error), "fatal")


def _tool_failure(error: BaseException) -> Failure:
    if isinstance(error, Interrupted):
        return Failure(str(error), timed_out=True)
    # A tool that exits or asks for input would do so again, so it is not retried.
    is_fatal = isinstance(error, SystemExit | KeyboardInterrupt | capture.InputRefused | FatalError)
    trouble: Trouble = "fatal" if is_fatal else "broken"
    return Failure(explain(error), _trace(error), trouble, raised=raised.as_data(error))


def _trace(error: BaseException) -> str:
    """The masked traceback, starting at the first frame of the user's code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return masked_ends(text, limits.ERROR)
