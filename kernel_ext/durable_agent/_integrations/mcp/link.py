"""One connection to an MCP server, from handshake to close. It runs on the `mcp` event loop."""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ..._core.data import Json
from ..._tools.interface import Interrupted
from ..._tools.values import explain
from . import transports
from .address import Address
from .results import ToolError

PAGES = 1_000
LIST_CHANGE_TIMEOUT = 2.0
"""The most seconds to wait for a change notification, or for a refresh of the tool list."""
PROBE = 10.0
STDERR_CHARACTERS = 2_000

# The SDK generates these codes when an answer is lost or unreadable, and gateways forward them.
_UNKNOWN = (types.PARSE_ERROR, types.INVALID_REQUEST, types.REQUEST_TIMEOUT)


class Unreachable(Exception):
    """The server could not be reached, so no call was sent."""


class Link:
    def __init__(
        self, address: Address, connect_timeout: float, on_list: Callable[["Link"], None]
    ) -> None:
        self.tools: dict[str, types.Tool] = {}
        self.name, self.instructions = "", ""
        self.retired = False
        self._address, self._connect_timeout, self._on_list = address, connect_timeout, on_list
        self._stderr = transports.Stderr()
        self._client: Client | None = None
        self._failure = "It was closed."
        self._calls = 0
        self._stale = asyncio.Event()
        """Set when the server's list of tools may have changed."""
        self._started = asyncio.Event()
        self._closing = asyncio.Event()
        self._listing = asyncio.Lock()
        self._scope = anyio.CancelScope()
        # Use an empty context, so that the task does not inherit that of the first call.
        self.task = asyncio.create_task(self._run(), context=contextvars.Context())

    async def opened(self) -> None:
        await self._started.wait()
        if self._client is None:
            raise Unreachable(self._failure)

    def retire(self) -> None:
        """Accept no more calls, and close when the running calls have ended."""
        self.retired = True
        if not self._calls:
            self.close()

    def close(self) -> None:
        self.retired = True
        self._closing.set()
        if self._client is None:
            self._scope.cancel()

    async def _run(self) -> None:
        """Run the whole connection in one task, as the SDK's task groups require."""
        seen: list[int] = []
        transports.statuses.set(seen)
        why = (
            f"It did not answer within {self._connect_timeout:g} s. "
            "Raise connect_timeout if it is slow."
        )
        try:
            with self._scope:
                self._scope.deadline = anyio.current_time() + self._connect_timeout
                await self._serve()
        except Exception as error:
            why = _why(error, seen)
        finally:
            self.retired = True
            self._failure = await self._with_stderr(why)
            self._started.set()

    async def _serve(self) -> None:
        client = Client(
            self._transport(),
            mode="legacy" if self._address.sse else "auto",
            message_handler=self._on_message,
            validate_tool_results=False,  # the tool has run, so keep even an invalid result
            cache=None,
        )
        async with client, anyio.create_task_group() as group:
            offered = client.server_capabilities.tools
            if offered and offered.list_changed and _is_modern(client):
                group.start_soon(self._listen, client)
                with anyio.move_on_after(LIST_CHANGE_TIMEOUT):
                    await self._stale.wait()
            self.name = client.server_info.name if client.server_info else ""
            self.instructions = client.instructions or ""
            for _ in range(3):  # some servers add tools just after the handshake
                await self._list(client)
                if not self._stale.is_set():
                    break
            self._client, self._scope.deadline = client, float("inf")
            self._on_list(self)
            self._started.set()
            transports.statuses.set(None)
            group.start_soon(self._follow)
            await self._closing.wait()
            self._scope.deadline = anyio.current_time() + PROBE
            group.cancel_scope.cancel()

    @contextlib.asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        """Relay the server's messages, to notice when it disconnects. The SDK does not tell us."""
        sink, source = anyio.create_memory_object_stream[Any]()

        async def relay(messages: Any) -> None:
            with sink, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in messages:
                    await sink.send(message)
            self.retire()

        with sink, source:
            async with (
                transports.connect(self._address, self._stderr) as (read, write),
                anyio.create_task_group() as group,
            ):
                group.start_soon(relay, read)
                yield source, write
                group.cancel_scope.cancel()

    async def _with_stderr(self, why: str) -> str:
        stderr = await self._stderr.tail() if self._address.command else ""
        hide = self._address.secrets.in_error
        return hide(why) + (
            f" Its stderr ends:\n{hide(stderr)[-STDERR_CHARACTERS:]}" if stderr else ""
        )

    # The list of tools.

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    async def _listen(self, client: Client) -> None:
        """Subscribe to tool list changes, which the current protocol sends only on request."""
        delay = 0.5
        while True:
            with contextlib.suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    self._stale.set()  # the list may have changed before we subscribed
                    async for _ in changes:
                        self._stale.set()
            await asyncio.sleep(delay := min(delay * 2, 60))

    async def _follow(self) -> None:
        while True:
            await self._stale.wait()
            await self._refresh()
            await asyncio.sleep(0.2)

    async def _refresh(self) -> None:
        async with self._listing:
            if self._stale.is_set() and self._client and not self.retired:
                try:
                    async with asyncio.timeout(self._connect_timeout):
                        await self._list(self._client)
                except asyncio.CancelledError:
                    self._stale.set()
                    raise
                except Exception:
                    return  # keep the previous list
                self._on_list(self)

    async def _list(self, client: Client) -> None:
        self._stale.clear()
        tools: dict[str, types.Tool] = {}
        cursors: list[str | None] = [None]
        while len(cursors) <= PAGES:
            page = await client.list_tools(cursor=cursors[-1])
            tools |= {tool.name: tool for tool in page.tools}
            if not page.next_cursor or page.next_cursor in cursors:
                self.tools = tools
                return
            cursors.append(page.next_cursor)
        raise Unreachable(f"Its list of tools has more than {PAGES:,} pages.")

    # Calls.

    async def is_alive(self) -> bool:
        """Whether the link can be used. Over HTTP, this probes the server.

        Only a request shows that an HTTP server has stopped or lost our session. Probing first
        means that a call never has to be sent twice.
        """
        if self.retired or self._client is None or self._address.command or self._address.sse:
            return not self.retired
        session = self._client.session
        try:
            async with asyncio.timeout(PROBE):
                modern, version = _is_modern(self._client), self._client.protocol_version
                await (session.send_discover(version) if modern else session.send_ping())
        except TimeoutError:
            pass  # busy, perhaps with another call
        except Exception as error:
            if type(error) is not MCPError or error.code != types.METHOD_NOT_FOUND:
                self.retire()
        return not self.retired

    async def call(
        self, name: str, arguments: dict[str, Json], key: str, say: Callable[[str], object]
    ) -> types.CallToolResult:
        """Send exactly one request. `Client.call_tool` is not used, because it may send twice."""

        async def progress(progress: float, total: float | None, message: str | None) -> None:
            done = f"{progress:g}" + (f"/{total:g}" if total else "")
            say(self._address.secrets.in_error(f"{done} {message or ''}".strip()) + "\n")

        assert self._client
        seen: list[int] = []
        transports.statuses.set(seen)
        meta: Any = {"durable-agent/idempotency-key": key}
        self._calls += 1
        try:
            try:
                result = await self._client.session.call_tool(
                    name, arguments, None, progress, meta=meta, allow_input_required=True
                )
            except Exception as error:
                raise await self._failed(error, seen) from None
            # If the call changed the list, the model's next turn should see that.
            await asyncio.sleep(0)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._refresh(), LIST_CHANGE_TIMEOUT)
        finally:
            self._calls -= 1
            if self.retired:
                self.retire()
        if not isinstance(result, types.CallToolResult):
            raise ToolError(
                "The server stopped to ask for more input, which this client cannot give. "
                "The call was not sent again."
            )
        return result

    async def _failed(self, error: Exception, seen: list[int]) -> Exception:
        status = seen[-1] if seen else 200
        why = self._address.secrets.in_error(_why(error, seen))
        if isinstance(error, ConnectionClosedError | RequestTimeoutError):
            lost = "The connection to the MCP server was lost during the call."
            return Interrupted(await self._with_stderr(lost))
        if isinstance(error, MCPError) and status < 500:
            is_from_sdk = error.code in _UNKNOWN or error.message.startswith("SSE stream")
            if error.code in (types.HEADER_MISMATCH, types.INVALID_PARAMS):
                self._stale.set()
            if status >= 400 or not is_from_sdk:
                return ToolError(f"The server refused the call. {why}")
        return Interrupted(f"The MCP server gave no usable answer. {why}")


def _is_modern(client: Client) -> bool:
    return client.protocol_version in MODERN_PROTOCOL_VERSIONS


def _why(error: BaseException, seen: list[int]) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if seen and seen[-1] in (401, 403):
        return f"It answered HTTP {seen[-1]}. Check the key in headers=."
    if isinstance(error, ConnectionClosedError):
        cause = error.__cause__
        return f"There is no connection ({type(cause).__name__})." if cause else "It has ended."
    status = f"It answered HTTP {seen[-1]}. " if seen and seen[-1] >= 300 else ""
    if isinstance(error, MCPError):
        return status + error.message
    # The HTTP client's errors quote the URL, so prefer the status.
    return status.strip() or (str(error) if isinstance(error, Unreachable) else explain(error))
