"""The SDK's transports, set up so that a server ends with us and its last words are kept."""

import contextlib
import os
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO

import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from ... import _threads
from ..._core import limits
from .address import Address

TAIL = 20_000
CONNECT = 30.0

# $0 is a named pipe that we hold open and never write to. It closes when we die, even of SIGKILL,
# and a watcher then ends the server's process group. Opening it for writing first keeps the
# second open from blocking if we have died already.
_WATCHED = """
exec 3<>"$0" 4<"$0" 3>&-
( (trap '' TERM; read _ <&4; kill -s TERM 0; sleep 1; kill -s KILL 0) >/dev/null 2>&1 & )
exec "$@" 4<&-
"""

statuses: ContextVar[list[int] | None] = ContextVar("durable_agent_statuses", default=None)
"""Of the HTTP answers to this task's requests. The SDK's errors do not tell 401 from 504."""


class Stderr:
    """The end of what a server has printed. A kernel's own stderr may have no descriptor."""

    def __init__(self) -> None:
        self._tail, self._ended = b"", threading.Event()

    @contextlib.contextmanager
    def pipe(self) -> Iterator[TextIO]:
        source, sink = os.pipe()

        def read() -> None:
            while chunk := os.read(source, TAIL):
                self._tail = (self._tail + chunk)[-TAIL:]
            os.close(source)
            self._ended.set()

        _threads.spawn(read)
        with os.fdopen(sink, "w") as file:
            yield file

    async def last_words(self) -> str:
        await _threads.on_daemon_thread(lambda: self._ended.wait(0.5))
        return self._tail.decode(errors="replace").strip()


@contextlib.asynccontextmanager
async def connect(address: Address, stderr: Stderr) -> AsyncIterator[Any]:
    async with contextlib.AsyncExitStack() as stack:
        transport: contextlib.AbstractAsyncContextManager[Any]
        if address.command:
            program, *arguments = stack.enter_context(_watched(address.command))
            server = StdioServerParameters(
                command=program, args=arguments, env=dict(address.env), cwd=address.cwd
            )
            transport = stdio_client(server, stack.enter_context(stderr.pipe()))
        elif address.sse:
            transport = sse_client(
                address.url,
                httpx_client_factory=lambda *_, **__: _http_client(address),
                max_sse_event_size=limits.RESULT,
            )
        else:
            transport = streamable_http_client(
                address.url,
                http_client=await stack.enter_async_context(_http_client(address)),
                max_sse_event_size=limits.RESULT,
                keep_open_on_network_error=True,  # or one call's trouble would end the others
            )
        yield await stack.enter_async_context(transport)


def _http_client(address: Address) -> httpx2.AsyncClient:
    async def note(response: httpx2.Response) -> None:
        if (seen := statuses.get()) is not None and response.request.method != "DELETE":
            seen.append(response.status_code)

    # A call has its own time limit. A connection that is kept could close just as a call goes
    # out on it, and nobody could then tell whether the call had arrived.
    return httpx2.AsyncClient(
        headers=dict(address.headers),
        timeout=httpx2.Timeout(CONNECT, read=None),
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=1.0),
        event_hooks={"response": [note]},
    )


@contextlib.contextmanager
def _watched(command: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if sys.platform == "win32":  # the SDK's job object does the same
        yield command
        return
    with tempfile.TemporaryDirectory(prefix="durable-agent-") as folder:
        os.mkfifo(lifeline := Path(folder, "lifeline"), 0o600)
        held = os.open(lifeline, os.O_RDWR)
        try:
            yield ("/bin/sh", "-c", _WATCHED, str(lifeline), *command)
        finally:
            os.close(held)
