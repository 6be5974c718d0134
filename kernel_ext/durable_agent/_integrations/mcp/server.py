"""Keeps an MCP server's latest list of tools, and reconnects to the server when needed."""

import asyncio
import contextlib
import os
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import mcp_types as types

from ... import _threads
from ..._api import host
from ..._api.toolkit import announce_change
from .address import Address
from .link import Link, Unreachable

T = TypeVar("T")

RECONNECT_TIMEOUT = 5.0
"""Seconds for which a call waits for a disconnected server to come back."""
LONGEST_DELAY = 30.0


@dataclass(frozen=True)
class Known:
    """What a server last listed. `withdrawn` has the tools that it listed only earlier."""

    name: str
    instructions: str
    tools: dict[str, types.Tool]
    withdrawn: dict[str, types.Tool]


def on_loop(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine on the MCP event loop. A user's coroutine may block the tools' loop."""
    return asyncio.run_coroutine_threadsafe(coroutine, _threads.event_loop("mcp"))


class Server:
    def __init__(self, address: Address, connect_timeout: float) -> None:
        self.address, self.connect_timeout = address, connect_timeout
        self.known: Known | None = None
        self.trouble = "It has not answered yet."
        self._links: list[Link] = []
        """The last link is the current one. The others are finishing their calls."""
        self.owner_pid = os.getpid()
        self._retrying: asyncio.Task[None] | None = None

    def _listed(self, link: Link) -> None:
        before = self.known
        if link is not self._links[-1] or (before and before.tools == link.tools):
            return
        ever = before.withdrawn | before.tools if before else {}
        withdrawn = {name: tool for name, tool in ever.items() if name not in link.tools}
        self.known = Known(link.name, link.instructions, link.tools, withdrawn)
        _threads.spawn(announce_change)

    async def _link(self) -> Link:
        if self.owner_pid != os.getpid():  # a fork has none of its parent's tasks
            _inherited.append(self._links)
            self._links, self.owner_pid = [], os.getpid()
        if not self._links or self._links[-1].retired:
            self._links = [link for link in self._links if not link.task.done()]
            self._links.append(Link(self.address, self.connect_timeout, self._listed))
        link = self._links[-1]
        try:
            await link.opened()
        except Unreachable as error:
            self.trouble = str(error)
            raise
        return link

    async def start(self, *, afresh: bool = False) -> bool:
        """Try to connect. If the server has never answered, keep trying: a run may be waiting."""
        if afresh and self._links:
            self._links[-1].retire()
        try:
            await self._link()
        except Unreachable:
            if self.known is None and self._retrying is None:
                self._retrying = asyncio.create_task(self._retry())
            return False
        return True

    async def _retry(self) -> None:
        delay = 0.25
        while self.known is None:
            await asyncio.sleep(delay := min(delay * 2, LONGEST_DELAY))
            with contextlib.suppress(Unreachable):
                await self._link()

    async def use(self, call: Callable[[Link], Coroutine[Any, Any, T]]) -> T:
        deadline = time.monotonic() + RECONNECT_TIMEOUT
        delay = 0.0
        while True:
            with contextlib.suppress(Unreachable):
                earlier = [*self._links]
                link = await self._link()
                # A new link is not probed, so a server that refuses pings can still be called.
                is_usable = await link.is_alive() if link in earlier else not link.retired
                if is_usable:
                    break
            if delay and time.monotonic() > deadline:
                raise Unreachable(f"The call was not sent: the MCP server is down. {self.trouble}")
            await asyncio.sleep(delay)
            delay = delay * 2 or 0.1
        return await call(link)

    async def stop(self, *, at_once: bool) -> None:
        if self._retrying:
            self._retrying.cancel()
            self._retrying = None
        for link in self._links:
            if at_once:
                link.close()
            else:
                link.retire()
        if self._links:
            await asyncio.wait([link.task for link in self._links])


class Lease:
    """Keeps a server running for as long as anything that can call it exists."""

    def __init__(self, address: Address, connect_timeout: float) -> None:
        self.server, self.execution = Server(address, connect_timeout), host.current().execution
        loop = _threads.event_loop("mcp")
        # Do not stop it at exit, when approved calls are still finishing. The server ends with the
        # process.
        weakref.finalize(self, _release, self.server, loop).atexit = False


def _release(server: Server, loop: asyncio.AbstractEventLoop) -> None:
    """Stop the server. The garbage collector may call this at any time, so it takes no lock."""
    if server.owner_pid == os.getpid():
        asyncio.run_coroutine_threadsafe(server.stop(at_once=False), loop)


_leases: weakref.WeakValueDictionary[Address, Lease] = weakref.WeakValueDictionary()
_inherited: list[object] = []


def start(address: Address, connect_timeout: float) -> tuple[Lease, Future[bool]]:
    """Start a server. In a notebook, running a cell again restarts it and adds no second one."""
    here = host.current()
    lease = _leases.get(address) if here.interactive else None
    afresh = lease is not None and lease.execution != here.execution
    lease = _leases[address] = lease or Lease(address, connect_timeout)
    lease.execution, lease.server.connect_timeout = here.execution, connect_timeout
    return lease, on_loop(lease.server.start(afresh=afresh))
