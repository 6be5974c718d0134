"""The two channels to Codex: JSON-RPC with its app server, and a socket for its hooks."""

import asyncio
import itertools
import json
import shlex
import sys
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from ...._core.errors import DurableAgentError

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")

_GATES = ("PreToolUse", "PermissionRequest")
HOOKS = (*_GATES, "PostToolUse", "PreModelRequest", "PostModelRequest")
_THIRTY_YEARS = 10**9


class Wire:
    """Handles each message from Codex in a task. If a task fails, `wait` raises its error."""

    def __init__(self, address: Path) -> None:
        self._address = address
        script = Path(__file__).with_name("hook.py")
        self.hook = shlex.join([sys.executable, "-I", "-S", str(script), str(address)])
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[Json]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[BaseException] = asyncio.Future()
        self._server: asyncio.Server | None = None

    @property
    def hook_settings(self) -> list[str]:
        command = json.dumps(self.hook, ensure_ascii=False)
        hook = f'type="command",command={command},timeout={_THIRTY_YEARS}'
        settings = ["features.hooks=true"]
        for event in HOOKS:
            on_failure = ',onFailure="block"' if event in _GATES else ""
            settings.append(f"hooks.{event}=[{{hooks=[{{{hook}{on_failure}}}]}}]")
        return settings

    async def open(
        self,
        process: Process,
        notified: Callable[[str, Json], None],
        requested: Callable[[str, Json], Awaitable[Json | None]],
        hooked: Callable[[Json], Awaitable[str | None]],
    ) -> None:
        assert process.stdin and process.stdout
        self._stdin, self._stdout = process.stdin, process.stdout
        self._notified, self._requested, self._hooked = notified, requested, hooked
        self.spawn(self._read())
        self._server = await asyncio.start_unix_server(
            lambda reader, writer: self.spawn(self._answer_hook(reader, writer)), self._address
        )

    async def close(self) -> None:
        if self._server:
            self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    async def wait(self, future: asyncio.Future[T]) -> T:
        either: list[asyncio.Future[Any]] = [future, self._failure]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._failure.done():
            raise self._failure.result()
        return future.result()

    async def request(self, method: str, **params: Any) -> Json:
        number = next(self._numbers)
        self._replies[number] = asyncio.Future()
        self.write(id=number, method=method, params=params)
        reply = await self.wait(self._replies[number])
        if "error" in reply:
            raise DurableAgentError(f"Codex refused {method}: {reply['error'].get('message')}")
        return dict(reply["result"])

    def write(self, **message: Any) -> None:
        self._stdin.write(json.dumps(message).encode() + b"\n")

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._failure.done():
            self._failure.set_result(error)

    async def _read(self) -> None:
        rest = b""
        while chunk := await self._stdout.read(1 << 20):
            *lines, rest = (rest + chunk).split(b"\n")
            for message in map(json.loads, filter(None, lines)):
                if "method" not in message:
                    self._replies.pop(message["id"]).set_result(message)
                elif "id" in message:
                    self.spawn(self._answer(message))
                else:
                    self._notified(message["method"], message.get("params") or {})
        raise DurableAgentError("Codex stopped before it had answered.")

    async def _answer(self, message: Json) -> None:
        result = await self._requested(message["method"], message["params"])
        if result is None:
            self.write(id=message["id"], error={"code": -32601, "message": "Nobody can answer."})
        else:
            self.write(id=message["id"], result=result)

    async def _answer_hook(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            event = await reader.read()
            refusal = await self._hooked(json.loads(event)) if event else ""
            writer.write(b"ok" if refusal is None else f"no:{refusal}".encode(errors="replace"))
        finally:
            writer.close()
