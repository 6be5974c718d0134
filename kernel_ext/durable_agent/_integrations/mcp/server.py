"""An MCP server over time: its last list of tools, and a new link whenever one is needed."""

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

COMEBACK = 5.0
"""How long a call waits for a server that has gone."""
LONGEST_DELAY = 30.0


@dataclass(frozen=True)
class Known:
    name: str
    instructions: str
    tools: dict[str, types.Tool]
    withdrawn: dict[str, types.Tool]


def on_loop(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Not the tools' loop, which a user's coroutine may block."""
    return asyncio.run_coroutine_threadsafe(coroutine, _threads.event_loop("mcp"))


class Server:
    def __init__(self, address: Address, patience: float) -> None:
        self.address, self.patience = address, patience
        self.known: Known | None = None
        self.trouble = "It has not answered yet."
        self._links: list[Link] = []
        """The last is the current one. The others are finishing their calls."""
        self._pid = os.getpid()
        self._knocking: asyncio.Task[None] | None = None

    def _listed(self, link: Link) -> None:
        before = self.known
        if link is not self._links[-1] or (before and before.tools == link.tools):
            return
        ever = before.withdrawn | before.tools if before else {}
        withdrawn = {name: tool for name, tool in ever.items() if name not in link.tools}
        self.known = Known(link.name, link.instructions, link.tools, withdrawn)
        _threads.spawn(announce_change)

    async def _link(self) -> Link:
        if self._pid != os.getpid():  # a fork has none of its parent's tasks
            _inherited.append(self._links)
            self._links, self._pid = [], os.getpid()
        if not self._links or self._links[-1].retired:
            self._links = [link for link in self._links if not link.task.done()]
            self._links.append(Link(self.address, self.patience, self._listed))
        link = self._links[-1]
        try:
            await link.opened()
        except Unreachable as error:
            self.trouble = str(error)
            raise
        return link

    async def start(self, *, afresh: bool = False) -> bool:
        """Try once now. While it has never answered, go on trying, since a run may be waiting."""
        if afresh and self._links:
            self._links[-1].retire()
        try:
            await self._link()
        except Unreachable:
            if self.known is None and self._knocking is None:
                self._knocking = asyncio.create_task(self._knock())
            return False
        return True

    async def _knock(self) -> None:
        delay = 0.25
        while self.known is None:
            await asyncio.sleep(delay := min(delay * 2, LONGEST_DELAY))
            with contextlib.suppress(Unreachable):
                await self._link()

    async def use(self, call: Callable[[Link], Coroutine[Any, Any, T]]) -> T:
        deadline = time.monotonic() + COMEBACK
        delay = 0.0
        while True:
            with contextlib.suppress(Unreachable):
                earlier, link = [*self._links], await self._link()
                # A new link is not asked, so a server that refuses pings can still be called.
                if await link.is_alive() if link in earlier else not link.retired:
                    break
            if delay and time.monotonic() > deadline:
                raise Unreachable(f"The call was not sent: the MCP server is down. {self.trouble}")
            await asyncio.sleep(delay)
            delay = delay * 2 or 0.1
        return await call(link)

    async def stop(self, *, at_once: bool) -> None:
        if self._knocking:
            self._knocking.cancel()
            self._knocking = None
        for link in self._links:
            link.close() if at_once else link.retire()
        if self._links:
            await asyncio.wait([link.task for link in self._links])


class Lease:
    """Keeps a server running for as long as anything that can call it exists."""

    def __init__(self, address: Address, patience: float) -> None:
        self.server, self.execution = Server(address, patience), host.current().execution
        loop = _threads.event_loop("mcp")
        # At exit, approved calls are still finishing. The server ends with the process.
        weakref.finalize(self, _release, self.server, loop).atexit = False


def _release(server: Server, loop: asyncio.AbstractEventLoop) -> None:
    """The collector calls this at any point, so it takes no lock."""
    if server._pid == os.getpid():
        asyncio.run_coroutine_threadsafe(server.stop(at_once=False), loop)


_leases: weakref.WeakValueDictionary[Address, Lease] = weakref.WeakValueDictionary()
_inherited: list[object] = []


def start(address: Address, patience: float) -> tuple[Lease, Future[bool]]:
    """In a notebook, running the cell again restarts its server, rather than add another."""
    here = host.current()
    lease = _leases.get(address) if here.interactive else None
    afresh = lease is not None and lease.execution != here.execution
    lease = _leases[address] = lease or Lease(address, patience)
    lease.execution, lease.server.patience = here.execution, patience
    return lease, on_loop(lease.server.start(afresh=afresh))
