"""Offers the notebook's tools to an ACP agent through an MCP server.

Stdio is the only MCP transport that every agent supports. So the agent starts `relay.py`, which
connects to this process on a loopback port and first sends a secret.
"""

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, cast

import mcp_types as types
from acp.schema import EnvVariable, McpServerStdio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ...models.harness import ToolResult
from .calls import SERVER

_Call = Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]]

_RELAY = Path(__file__).with_name("relay.py")
_LONGEST_LINE = 2**26
_SECRET_SECONDS = 30
_HEARTBEAT_SECONDS = 10


@asynccontextmanager
async def offer(tools: Sequence[Mapping[str, Any]], call: _Call) -> AsyncIterator[McpServerStdio]:
    server, secret = _server(tools, call), secrets.token_hex(32)
    connections: list[asyncio.Task[None]] = []

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):
            given = await asyncio.wait_for(reader.readexactly(len(secret)), _SECRET_SECONDS)
            if secrets.compare_digest(given, secret.encode()):
                lines = cast(Any, _Lines(reader, writer))
                async with stdio_server(lines, lines) as (read, write):
                    await server.run(read, write, server.create_initialization_options())

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.append(asyncio.create_task(serve(reader, writer)))
        connections[-1].add_done_callback(lambda _: writer.close())

    listener = await asyncio.start_server(accept, "127.0.0.1", 0, limit=_LONGEST_LINE)
    try:
        yield McpServerStdio(
            name=SERVER,
            command=sys.executable,
            args=["-I", "-S", str(_RELAY), str(listener.sockets[0].getsockname()[1])],
            env=[EnvVariable(name="DURABLE_AGENT_RELAY_SECRET", value=secret)],
        )
    finally:
        listener.close()
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


def _server(tools: Sequence[Mapping[str, Any]], call: _Call) -> Server[Any]:
    listed = [
        types.Tool(
            name=tool["name"], description=tool["description"], input_schema=tool["parameters"]
        )
        for tool in tools
    ]

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        heartbeat = asyncio.create_task(_heartbeat(context))
        try:
            result = await call(params.name, params.arguments or {})
        finally:
            heartbeat.cancel()
        content = types.TextContent(type="text", text=result.text)
        return types.CallToolResult(content=[content], is_error=result.is_error)

    return Server(SERVER, on_list_tools=list_tools, on_call_tool=call_tool)


async def _heartbeat(context: Any) -> None:
    """Report progress, so that many clients do not time out. A gate may wait for days."""
    for beat in range(1, sys.maxsize):
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        await context.session.report_progress(beat)


class _Lines:
    """Wraps a connection as the text files that the SDK's stdio transport reads and writes."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in self._reader:
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())

    async def flush(self) -> None:
        await self._writer.drain()
