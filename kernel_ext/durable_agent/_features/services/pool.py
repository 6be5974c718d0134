"""Starts, shares and stops the services of one journal.

These methods can block, so any thread may wait in them except the commit loop.
"""

import asyncio
import contextlib
import inspect
import logging
import threading
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any

from ... import _threads
from ..._core.errors import FatalError
from ..._tools.services import ServiceDefinition, catalogue

TEARDOWN_TIMEOUT = 30.0
"""Seconds that a new service waits for the service that it replaces to stop.

The wait is limited because the old service's last call may be waiting for the new service.
"""


@dataclass(eq=False)
class _Running:
    service: ServiceDefinition
    session: str | None
    needs: list["_Running"] = field(default_factory=list)
    users: int = 0
    started: bool = False
    must_stop: bool = False
    value: Any = None
    stop: Callable[[], object] = lambda: None


class ServicePool:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running: list[_Running] = []
        """The services, in the order in which they became ready."""

    def __bool__(self) -> bool:
        return bool(self._running)

    @contextlib.contextmanager
    def lease(self, keys: tuple[str, ...], session: str) -> Iterator[dict[str, Any]]:
        """Yield the value of each service by key, and start the services that are not running."""
        with contextlib.ExitStack() as stack:
            yield {key: self._take(key, session, stack).value for key in keys}

    def _take(self, key: str, session: str, stack: contextlib.ExitStack) -> _Running:
        def alike() -> list[_Running]:
            return [
                r for r in self._running if r.service.key == key and r.session in (None, session)
            ]

        with self._changed:
            self._changed.wait_for(lambda: not any(r.must_stop for r in alike()), TEARDOWN_TIMEOUT)
            self._changed.wait_for(lambda: all(r.started or r.must_stop for r in alike()))
            found = next((running for running in alike() if not running.must_stop), None)
            if (service := catalogue.get(key)) is None:
                raise FatalError(
                    f"The service for {key} has been withdrawn. The call was not made."
                )
            is_new = found is None
            found = found or _Running(service, session if service.scope == "session" else None)
            if is_new:
                self._running.append(found)
            found.users += 1
        stack.callback(self._release, found)
        if is_new:
            self._start(found, session, stack)
        return found

    def _start(self, new: _Running, session: str, stack: contextlib.ExitStack) -> None:
        try:
            given = {n: self._take(key, session, stack) for n, key in new.service.needs.items()}
            new.needs = [*given.values()]
            values = {name: running.value for name, running in given.items()}
            new.value, new.stop = _enter(new.service.function, values)
            new.started = True
        finally:
            with self._changed:
                self._running.remove(new)
                if new.started:
                    self._running.append(new)
                new.must_stop |= any(need.must_stop for need in new.needs)
                self._changed.notify_all()

    def _release(self, running: _Running) -> None:
        with self._changed:
            running.users -= 1
            self._changed.notify_all()
            if running.must_stop:
                _threads.spawn(self._sweep)

    def retire(self, key: str) -> None:
        """Stop the services with this key.

        Returns after those that no call is using have stopped.
        """
        self._mark_for_stop(lambda running: running.service.key == key)
        self._sweep()

    def end_session(self, session: str) -> None:
        if self._mark_for_stop(lambda running: running.session == session):
            _threads.spawn(self._sweep)

    def close(self, timeout: float) -> None:
        if self._mark_for_stop(lambda running: True):
            _threads.spawn(self._sweep)
            with self._changed:
                self._changed.wait_for(lambda: not self._running, timeout)

    def _mark_for_stop(self, matches: Callable[[_Running], bool]) -> bool:
        """Mark the matching services, and the services that need them, for stopping.

        Returns whether any service is marked.
        """
        with self._changed:
            for running in self._running:
                running.must_stop |= matches(running) or any(
                    need.must_stop for need in running.needs
                )
            return any(running.must_stop for running in self._running)

    def _sweep(self) -> None:
        """Stop the marked services, newest first. Skip those that a call or a service is using."""
        while running := self._next_to_stop():
            try:
                running.stop()
            except Exception:
                logging.getLogger("durable_agent").exception("%r failed to stop", running.service)
            with self._changed:
                self._running.remove(running)
                self._changed.notify_all()

    def _next_to_stop(self) -> _Running | None:
        with self._changed:
            self._changed.wait_for(lambda: all(running.users >= 0 for running in self._running))
            needed = {need for running in self._running for need in running.needs}
            for running in reversed(self._running):
                if (
                    running.must_stop
                    and running.started
                    and not (running.users or running in needed)
                ):
                    running.users = -1  # being stopped
                    return running
        return None


def _enter(function: Callable[..., Any], given: dict[str, Any]) -> tuple[Any, Callable[[], object]]:
    """Run a service's generator up to its `yield`. Returns the value and a function to stop it."""
    if not inspect.isasyncgenfunction(function):
        manager = contextlib.contextmanager(function)(**given)
        return manager.__enter__(), lambda: manager.__exit__(None, None, None)

    # Set-up and teardown run in the same task, because task groups and cancel scopes require that.
    loop, stopping = _threads.event_loop("tools"), asyncio.Event()
    ready: asyncio.Queue[Any] = asyncio.Queue()

    async def live() -> None:
        async with contextlib.asynccontextmanager(function)(**given) as value:
            ready.put_nowait(value)
            await stopping.wait()

    async def begin() -> tuple[Any, asyncio.Task[None]]:
        task, first = asyncio.create_task(live()), asyncio.create_task(ready.get())
        await asyncio.wait([task, first], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            first.cancel()
            task.result()
        return first.result(), task

    async def end() -> None:
        stopping.set()
        await task

    def run(coroutine: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    value, task = run(begin())
    return value, lambda: run(end())
