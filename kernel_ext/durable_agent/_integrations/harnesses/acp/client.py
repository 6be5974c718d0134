"""The client side of an ACP session, which turns the agent's updates and requests into steps.

The client offers no file or terminal methods. Agents use their own tools instead, so each call
passes only one gate.
"""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from acp import RequestError, schema

from ...models.harness import Link, ToolResult, ToolUse
from .calls import Call
from .history import History
from .usage import Meter

T = TypeVar("T")

_RUNNING_CALL_TIMEOUT = 30
_STILL_RUNNING = ToolResult("It began, and had not ended when the agent made its next call.")
_UNREPORTED = ToolResult("The agent did not say how this call ended. It may have run.", True)
_ASKED_AGAIN = ToolResult("Allowed. The agent then asked for more, for the same call.")
_NOT_ONCE = ToolResult("Not run: the agent offered no way to allow this call only once.", True)


class Client:
    def __init__(self, link: Link, cwd: Path, interrupt: Callable[[], Awaitable[None]]) -> None:
        self.history = History(link)
        self.answer = ""
        """What the model has written since its last call."""
        self.denials: list[str] = []
        """The denied calls whose reasons have not been sent to the model yet."""
        self.meter = Meter(link)
        self.failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._link, self._cwd, self._interrupt = link, cwd, interrupt
        self._notebook_tools = {tool["name"] for tool in link.tools}
        self._calls: defaultdict[tuple[str, str], Call] = defaultdict(Call)
        # The SDK handles each message in its own task. A fair lock keeps the messages in order.
        self._order = asyncio.Lock()

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        with suppress(RequestError), self._catching_failure():
            async with self._order:
                match update:
                    case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                        self.answer += text
                        self.history.say(text)
                        self._link.say(text)
                    case schema.SessionUpdateTokenUsage():
                        self.meter.add_call(update.usage)
                    case schema.UsageUpdate():
                        self.meter.update_totals(update)
                    case schema.ToolCallStart() | schema.ToolCallProgress():
                        key = session_id, update.tool_call_id
                        if isinstance(update, schema.ToolCallStart) and self._calls[key].is_settled:
                            del self._calls[key]
                        call = self._calls[key]
                        call.update(update)
                        if call.has_ended:
                            await self._settle(call, call.result)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        # Never choose "always": the agent would stop asking, and may save that in its settings.
        once = {option.kind: option.option_id for option in reversed(options)}
        with self._catching_failure():
            key = session_id, tool_call.tool_call_id
            is_allowed = await self._decide(key, tool_call, "allow_once" in once)
        choice = once.get("allow_once" if is_allowed else "reject_once")
        if choice is None:
            return schema.RequestPermissionResponse(
                outcome=schema.DeniedOutcome(outcome="cancelled")
            )
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=choice)
        )

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Call one of the notebook's tools."""
        use = ToolUse(f"call_{uuid.uuid4().hex[:12]}", name, arguments)
        with self._catching_failure():
            async with self._order:
                await self._record(use)
            result = await self._await_step(self._link.call(name, arguments, use.id))
            async with self._order:
                await self._record_result(use, result)
        return result

    async def end_turn(self) -> None:
        async with self._order:
            for call in self._calls.values():
                if call.allowed or call.fields.get("status") == "in_progress":
                    await self._settle(call, _UNREPORTED)
            self._calls.clear()
            await self.history.write()

    async def _decide(
        self, key: tuple[str, str], update: schema.ToolCallUpdate, can_allow: bool
    ) -> bool:
        async with self._order:
            if self._calls[key].is_settled:
                del self._calls[key]
            call = self._calls[key]
            call.update(update)
            # The notebook's tools have their own gates. A "think" call is a subagent, which
            # contains other calls.
            if can_allow and (call.is_one_of(self._notebook_tools) or call.kind == "think"):
                return True
            if call.allowed:
                await self._finish(call.allowed, _ASKED_AGAIN)
                call.allowed = None
            use = call.use(self._cwd)
            # If the agent stops waiting, this call must not be recorded again as an unasked call.
            call.is_settled = True
            await self._record(use)
        refusal = await self._await_step(self._link.ask(use))
        async with self._order:
            if refusal is None and can_allow and not call.has_ended:
                call.allowed, call.is_settled = use, False
                return True
            if refusal is None:
                await self._finish(use, call.result if call.has_ended else _NOT_ONCE)
                return False
            await self._record_result(use, ToolResult(refusal, is_error=True))
            self.denials.append(f"{use.name} ({use.command or use.arguments['title']}): {refusal}")
            # An ACP rejection cannot carry a reason, so we end the turn and send the reason as a
            # prompt. That would also end other calls, so we do it only if none is open.
            if all(other.has_ended or other is call for other in self._calls.values()):
                await self._interrupt()
            return False

    async def _await_step(self, step: Awaitable[T]) -> T:
        """Await a new step, and end the steps of running calls if they block it.

        A new step waits for the running calls, but those calls may be waiting for the new step.
        """
        running = [(call, call.allowed) for call in self._calls.values() if call.allowed]

        async def unblock() -> None:
            # A call of kind "other" may be a subagent or a notebook tool that we did not recognise,
            # so its step ends at once. Any other call gets time to finish, but it may be a server
            # that never does.
            if all(call.kind != "other" for call, _ in running):
                await asyncio.sleep(_RUNNING_CALL_TIMEOUT)
            with suppress(RequestError), self._catching_failure():
                async with self._order:
                    for call, use in running:
                        if call.allowed is use:
                            await self._link.finished(use.id, _STILL_RUNNING)

        unblocking = asyncio.create_task(unblock())
        try:
            return await step
        finally:
            unblocking.cancel()

    async def _settle(self, call: Call, result: ToolResult) -> None:
        if call.is_settled:
            return
        use, call.allowed, call.is_settled = call.allowed, None, True
        if use:
            await self._finish(use, result)
        elif not call.is_one_of(self._notebook_tools):
            use = call.use(self._cwd)
            self.answer = ""
            self.history.call(use)
            await self._record_result(use, result)
            await self._link.happened(use, result)

    async def _record(self, use: ToolUse) -> None:
        self.answer = ""
        self.history.call(use)
        await self.history.write()

    async def _record_result(self, use: ToolUse, result: ToolResult) -> None:
        self.history.result(use.id, result)
        await self.history.write()

    async def _finish(self, use: ToolUse, result: ToolResult) -> None:
        await self._record_result(use, result)
        await self._link.finished(use.id, result)

    @contextmanager
    def _catching_failure(self) -> Iterator[None]:
        """Store an exception in `failure`, and refuse all later messages.

        The SDKs would only log the exception, and let the agent continue without the journal.
        """
        if self.failure.done():
            raise RequestError.internal_error()
        try:
            yield
        except Exception as error:
            if not self.failure.done():
                self.failure.set_result(error)
            raise RequestError.internal_error() from error
