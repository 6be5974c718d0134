"""Sets up the SDK's transports, so that a server ends with this process and its stderr is kept."""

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

# $0 is a named pipe that this process keeps open and never writes to. It closes when this process
# dies, even from SIGKILL, and a watcher then ends the server's process group. The script opens the
# pipe for writing first, so that the second open does not block if we have already died.
_WATCHED = """
exec 3<>"$0" 4<"$0" 3>&-
( (trap '' TERM; read _ <&4; kill -s TERM 0; sleep 1; kill -s KILL 0) >/dev/null 2>&1 & )
exec "$@" 4<&-
"""

statuses: ContextVar[list[int] | None] = ContextVar("durable_agent_statuses", default=None)
"""The HTTP statuses of this task's requests. The SDK's errors do not distinguish 401 from 504."""


class Stderr:
    """Keeps the end of a server's stderr. A kernel's own stderr may have no file descriptor."""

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

    async def tail(self) -> str:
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
                keep_open_on_network_error=True,  # otherwise one failed call would end the others
            )
        yield await stack.enter_async_context(transport)


def _http_client(address: Address) -> httpx2.AsyncClient:
    async def note(response: httpx2.Response) -> None:
        if (seen := statuses.get()) is not None and response.request.method != "DELETE":
            seen.append(response.status_code)

    # There is no read timeout, because a call has its own. Idle connections expire quickly: an old
    # one could close just as a call is sent, and we could not tell whether the call had arrived.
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
        descriptor = os.open(lifeline, os.O_RDWR)
        try:
            yield ("/bin/sh", "-c", _WATCHED, str(lifeline), *command)
        finally:
            os.close(descriptor)
