"""Connects one start of a harness to the steps in the journal.

The harness's replies become model steps, and its tool calls wait until their steps allow them. All
of this runs on the harnesses' event loop, except the part marked for the commit loop.
"""

import asyncio
import contextlib
import copy
import secrets
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..._core.data import Json, decode, encode
from ..._core.errors import DurableAgentError, InvalidInput, NotFound
from ..._core.messages import Call, Reply
from ..._core.settings import HARNESS
from ..._core.usage import Usage
from ..._integrations.models.harness import Harness, ToolResult, ToolUse
from ..._integrations.models.interface import Completion, ModelError, Request
from ..._secrets.masking import mask
from ..._threads import event_loop, on_daemon_thread
from ..._tools.interface import Interrupted
from ..._tools.values import explain
from .harness_steps import OTHER, UNASKED, Updates
from .programs import EXIT_TIMEOUT, Programs

if TYPE_CHECKING:
    from ..sandboxes.harness_folders import HarnessFolder

LOOP = "harnesses"
GATHER = 0.03
"""Calls that arrive within this many seconds of a reply's first call belong to the same reply."""
DYING = 0.1
"""Seconds for which a program that is being stopped gets no answer. It would act on a refusal."""

Store = Callable[[str, str, bool], Awaitable[None]]


class Stopped(DurableAgentError):
    """The program no longer serves the run. For a call that it asked about, this is a refusal."""


@dataclass
class _Open:
    """A tool call that the program is waiting for."""

    is_own: bool
    """Whether the tool is the harness's own, and not one of the agent's tools."""
    call_check: asyncio.Future[ToolResult | None]
    """The answer to the program: None to let it make the call, or else the result to use."""
    result: asyncio.Future[ToolResult] = field(default_factory=asyncio.Future)
    is_a_step: bool = False


class HarnessLink:
    def __init__(
        self,
        harness: Harness,
        request: Request,
        history: dict[str, str],
        store: Store,
        folder: "HarnessFolder | None" = None,
    ) -> None:
        self.folder = folder
        """Where the harness works, if it has a sandbox."""
        self.instructions, self.history = request.system, history
        self.tools = [tool.offered for tool in request.agent.tools.values()]
        self.after: HarnessLink | None = None
        """The previous link, which must have stopped before this link starts."""
        self.is_stopped = False
        self._harness, self._store = harness, store
        self._task: asyncio.Task[None] | None = None
        self._programs: Programs | None = None
        self._ending: str | Exception | None = None
        self._updates, self._delivered = Updates(), set[str]()
        self._open: dict[str, _Open] = {}
        self._calls: list[Call] = []
        self._text: list[str] = []
        self._on_text: Callable[[str], None] = lambda text: None
        self._usage: Usage | None = None
        self._reports_usage = False
        self._has_output, self._may_continue = asyncio.Event(), asyncio.Event()
        self._storing = asyncio.Lock()

    # For the commit loop.

    @property
    def is_continuing(self) -> bool:
        """Whether more output can come: the program is running, or its answer is not yet taken."""
        failed = isinstance(self._ending, Exception)
        return self._task is not None and not (self.is_stopped or failed)

    def is_asking(self, call: str) -> bool:
        """Whether the program is waiting for an answer about this call."""
        waiting = self._open.get(call)
        return bool(self.is_continuing and waiting and not waiting.call_check.done())

    def stop(self) -> None:
        was_stopped, self.is_stopped = self.is_stopped, True
        if was_stopped or self._task is None or self._ending is not None:
            return
        if self._programs:
            self._programs.end()
        loop = event_loop(LOOP)
        loop.call_soon_threadsafe(loop.call_later, DYING, self._cancel)

    def _cancel(self) -> None:
        if self._task and self._ending is None:
            self._task.cancel()

    # For the steps.

    async def turn(self, updates: Updates, on_text: Callable[[str], None]) -> Completion:
        """Let the program continue until it asks for a tool or gives its answer."""
        self._on_text = on_text
        on_text("".join(self._text))
        if self._task is None:
            self._updates, self._task = updates, asyncio.create_task(self._run(updates))
        for call, waiting in list(self._open.items()):
            if waiting.is_a_step and call in updates.results:
                del self._open[call]
                if not waiting.call_check.done():
                    waiting.call_check.set_result(ToolResult(*updates.results[call]))
        self._may_continue.set()
        try:
            while not self._calls and self._ending is None:
                self._has_output.clear()
                await self._has_output.wait()
            if self._calls:
                await asyncio.sleep(GATHER)
        except asyncio.CancelledError:
            self.stop()
            raise
        finally:
            self._may_continue.clear()
            self._on_text = lambda text: None
        return self._reply()

    def _reply(self) -> Completion:
        calls, text = self._calls, "".join(self._text)
        self._calls, self._text = [], []
        # The program may have gone from one tool call to the next without calling its model.
        usage = self._usage or (Usage(cost=0) if self._reports_usage else None)
        self._usage = None
        for call in calls:
            if waiting := self._open.get(call.id or ""):
                waiting.is_a_step = True
        if not calls and isinstance(self._ending, Exception):
            raise ModelError(str(self._ending), "fatal", usage=usage)
        if not calls:
            text, self.is_stopped = str(self._ending), True
        return Reply(text=text, calls=calls, provider=f"{HARNESS}:{self._harness.name}"), usage

    async def permit(self, call: str) -> ToolResult:
        """Let the program make a call whose intent is committed, and wait for the result."""
        if not self.is_asking(call):
            raise Interrupted(f"{self._harness.name} stopped as the call began.")
        waiting = self._open[call]
        waiting.call_check.set_result(None)
        try:
            return await waiting.result
        except asyncio.CancelledError:
            self.stop()  # stopping the program is the only way to end its call
            raise

    async def wait_closed(self) -> None:
        """Wait until the harness has ended and its programs are closed, if it was ever started."""
        if self._task:
            await asyncio.wait([self._task])

    async def _run(self, updates: Updates) -> None:
        """Start the harness, send it the prompt, and clean up when it has answered or failed."""
        harness = self._harness
        try:
            if self.after:
                await self.after.wait_closed()
            self.after = None
            notes: list[str] = []
            if self.folder:
                harness = copy.copy(harness)
                harness.cwd, notes = self.folder.path, await on_daemon_thread(self.folder.open)
            if not harness.cwd.is_dir():
                raise NotFound(f"{harness.name} is to work in {harness.cwd}, which is no folder.")
            await on_daemon_thread(harness.check)
            self._require_running()
            self._programs = Programs(harness.cwd)
            async with asyncio.timeout(None) as exit_timeout, harness.start(self) as send:
                try:
                    answer = await send("\n\n".join([*notes, updates.prompt(self._delivered)]))
                    if not isinstance(answer, str):
                        raise InvalidInput(f"A harness's send() returns text, not {answer!r}.")
                    self._end(answer)
                finally:
                    exit_timeout.reschedule(asyncio.get_running_loop().time() + EXIT_TIMEOUT)
        except BaseException as error:
            self._end(DurableAgentError(self._explain(error)))
        finally:
            if self._programs:
                await self._programs.close()
            if self.folder:
                with contextlib.suppress(DurableAgentError):  # a step that needs it reports that
                    await on_daemon_thread(self.folder.close)

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        ours = isinstance(error, DurableAgentError)
        text = str(error) if ours else f"{self._harness.name} failed: {explain(error)}"
        stderr = self._programs.stderr_tail() if self._programs else ""
        return mask(text + (f"\nIts last words were:\n{stderr}" if stderr else ""))

    def _end(self, ending: str | Exception) -> None:
        if self._ending is not None:
            return
        self._ending = ending
        if isinstance(ending, Exception) and self._programs:
            self._programs.end()
        for waiting in self._open.values():
            is_made = waiting.call_check.done() and not waiting.call_check.cancelled()
            if is_made and waiting.is_own and not waiting.result.done():
                waiting.result.set_exception(Interrupted(f"{self._harness.name} stopped."))
                waiting.result.exception()  # mark it as retrieved: the step may be abandoned
            waiting.call_check.cancel()
        self._has_output.set()
        self._may_continue.set()

    def _require_running(self) -> None:
        if self.is_stopped or self._ending is not None:
            raise Stopped(f"{self._harness.name} has been stopped.")

    # For the harness: the `Link` interface.

    @property
    def scratch(self) -> Path:
        assert self._programs is not None
        return self._programs.scratch

    def guarded(self, command: Sequence[str]) -> list[str]:
        assert self._programs is not None
        return self._programs.guarded(command)

    async def launch(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> Process:
        assert self._programs is not None
        return await self._programs.launch(command, env)

    def result_of(self, call: str) -> ToolResult | None:
        if call not in self._updates.results:
            return None
        self._delivered.add(call)
        return ToolResult(*self._updates.results[call])

    def say(self, text: str) -> None:
        self._text.append(text)
        self._on_text(text)

    def spend(self, usage: Usage) -> None:
        self._usage = self._usage + usage if self._usage else usage
        self._reports_usage = True

    async def mirror(self, name: str, text: str, *, replace: bool = False) -> None:
        if not (isinstance(name, str) and isinstance(text, str)):
            raise InvalidInput("mirror() takes a name and text.")
        async with self._storing:
            self._require_running()
            if text or replace:
                await self._store(name, text, replace)

    async def ask(self, use: ToolUse) -> str | None:
        name, arguments = use.name, _as_data(use.arguments)
        if name not in self._harness.tools:
            name, arguments = OTHER, {"tool": name, "arguments": arguments}
        shown = {key: text for key, text in (("command", use.command), ("diff", use.diff)) if text}
        call = Call(name=name, arguments=arguments, id=use.id, extra=shown)
        refusal = await self._wait_for(call, is_own=True)
        return None if refusal is None else refusal.text

    async def call(self, name: str, arguments: Mapping[str, Any], id: str = "") -> ToolResult:
        if all(tool["name"] != name for tool in self.tools):
            return ToolResult(f"There is no tool named {name!r}.", is_error=True)
        call = Call(name=name, arguments=_as_data(arguments), id=id or secrets.token_hex(8))
        result = await self._wait_for(call, is_own=False)
        assert result is not None
        return result

    async def _wait_for(self, call: Call, *, is_own: bool) -> ToolResult | None:
        self._require_running()
        if not call.id or call.id in self._open:
            raise InvalidInput(f"A call needs an id that no other in flight has, not {call.id!r}.")
        waiting = self._open[call.id] = _Open(is_own, asyncio.Future())
        self._report(call)
        try:
            return await waiting.call_check
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and not task.cancelling():
                raise Stopped(f"{self._harness.name} has been stopped.") from None
            raise

    async def finished(self, call: str, result: ToolResult) -> None:
        waiting = self._open.get(call)
        if waiting is None or not waiting.call_check.done() or waiting.result.done():
            return
        with contextlib.suppress(Stopped):
            self._require_running()
            waiting.result.set_result(result)
        # After a reply's last call, the program waits here until its next step has an intent.
        if all(each.result.done() for each in self._open.values() if each.is_a_step):
            await self._may_continue.wait()

    async def happened(self, use: ToolUse, result: ToolResult) -> None:
        arguments = {"tool": use.name, "arguments": _as_data(use.arguments)}
        extra = {"result": result.text, "is_error": result.is_error}
        self._report(Call(name=UNASKED, arguments=arguments, id=use.id, extra=extra))

    def _report(self, call: Call) -> None:
        self._calls.append(call)
        self._has_output.set()


def _as_data(arguments: Mapping[str, Any]) -> dict[str, Json]:
    try:
        data: dict[str, Json] = decode(encode(dict(arguments)))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A call's arguments must be JSON data: {error}.") from None
    return data
