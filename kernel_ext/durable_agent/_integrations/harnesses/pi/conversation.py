"""Runs one prompt in `pi --mode rpc`, and answers the requests of our extension.js inside Pi."""

import asyncio
import contextlib
import json
import logging
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Mapping
from typing import Any

from ...._core.errors import DurableAgentError, NotFound
from ...models.harness import Link, ToolResult, ToolUse
from .session_file import SessionFile

TESTED = "1.10.0"
INSTALL = f"npm install -g @earendil-works/pi-coding-agent@{TESTED}"
_TITLE = "durable-agent"
_NO_LOGIN = ("No API key", "No model selected", "Authentication failed")
_HANDED_ON = ToolResult(
    "This call began, and went on to call other tools, each of which is reported by itself. "
    "Its own result was not recorded, and the rest of it may have run."
)

log = logging.getLogger("durable_agent")


class Conversation:
    def __init__(
        self, process: Process, link: Link, session: SessionFile, kinds: Mapping[str, str]
    ) -> None:
        assert process.stdin and process.stdout
        self._stdin, self._stdout = process.stdin, process.stdout
        self._link, self._session, self._kinds = link, session, kinds
        self._version: str | None = None
        """Pi's version, which the extension reports once the gate is installed."""
        self._reply: dict[str, Any] = {}
        self._is_settled = False
        self._allowed: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def send(self, prompt: str) -> str:
        reading = asyncio.create_task(self._read(prompt))
        self._tasks.add(reading)
        try:
            either: list[asyncio.Future[None]] = [reading, self._failure]
            done, _ = await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)
        finally:
            self._failure.cancel()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._session.mirror()
        if self._reply.get("stopReason") in ("error", "aborted"):
            reason = self._reply.get("errorMessage", "it was aborted")
            raise DurableAgentError(f"Pi's model call failed: {reason}")
        return "".join(p["text"] for p in self._reply.get("content", ()) if p["type"] == "text")

    async def close(self) -> None:
        """Give an idle Pi a moment to shut down its extensions. The link stops a busy Pi."""
        self._stdin.close()
        if self._is_settled:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stdout.read(), 2)

    async def _read(self, prompt: str) -> None:
        # Pi answers its first command only after its extensions have started.
        self._write(type="get_state")
        async for record in self._records():
            match record:
                case {"method": "setStatus", "statusKey": key} if key == _TITLE:
                    self._version = record["statusText"]
                case {"type": "response", "success": False, "error": error}:
                    raise _refusal(error)
                case {"type": "response", "command": "get_state"}:
                    self._check_extension()
                    self._write(type="prompt", message=prompt)
                case {"type": "response", "data": {"disposition": "handled"}}:
                    raise DurableAgentError(
                        "One of Pi's extensions took the prompt, so its model gave no answer."
                    )
                case {"method": "input", "title": title} if title == _TITLE:
                    task = asyncio.create_task(self._answer(record))
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)
                case {"method": "select" | "confirm" | "input" | "editor", "id": dialog}:
                    # Cancel another extension's dialog, because no person can see it.
                    self._write(type="extension_ui_response", id=dialog, cancelled=True)
                case {"assistantMessageEvent": {"type": "text_delta", "delta": text}}:
                    self._link.say(text)
                case {"type": "message_end", "message": {"role": "assistant"} as reply}:
                    self._reply = reply
                case {"type": "agent_settled"}:
                    self._is_settled = True
                    return
        if self._version is None:
            raise DurableAgentError(
                "Pi ended as it started, and no tool was run. It needs Node 22.19 or newer, a "
                "login (`pi auth login PROVIDER`), a model that it knows, and extensions that load."
            )
        raise DurableAgentError("Pi ended before it answered.")

    def _check_extension(self) -> None:
        if self._version is None:
            raise DurableAgentError(
                "Pi did not load the extension that gates its tools, so it was sent no prompt. "
                f"Install a version that does with `{INSTALL}`."
            )
        if self._version != TESTED:
            log.warning("Pi %s is untested with durable-agent; %s is.", self._version, TESTED)

    async def _answer(self, dialog: dict[str, Any]) -> None:
        try:
            answer = await self._serve(json.loads(dialog["placeholder"]))
        except Exception as error:
            # Send no answer. Pi then waits until it is stopped, and makes no more calls.
            if not self._failure.done():
                self._failure.set_exception(error)
        else:
            self._write(type="extension_ui_response", id=dialog["id"], value=json.dumps(answer))

    async def _serve(self, request: dict[str, Any]) -> object:
        await self._session.mirror()
        if request["kind"] in ("ask", "call"):
            await self._end_caller_of(request["id"])
        match request:
            case {"kind": "ask", "id": call}:
                if (refusal := await self._link.ask(self._use(request))) is None:
                    self._allowed.add(call)
                return refusal
            case {"kind": "finished", "id": call} if call in self._allowed:
                self._allowed.remove(call)
                await self._link.finished(call, ToolResult(request["text"], request["isError"]))
            case {"kind": "call", "id": call}:
                result = await self._link.call(request["name"], request["input"], call)
                return {"text": result.text, "isError": result.is_error}
        return None

    async def _end_caller_of(self, call: str) -> None:
        """End the step of the tool that makes this nested call, if there is one.

        An extension's tool may call other tools. Their gates cannot open until its step has ended.
        """
        caller = call.rpartition("/")[0]
        if caller in self._allowed:
            self._allowed.remove(caller)
            await self._link.finished(caller, _HANDED_ON)

    def _use(self, request: dict[str, Any]) -> ToolUse:
        name, arguments = request["name"], request["input"]
        kind = self._kinds.get(name)
        if kind == "read" and not request["isBuiltIn"]:
            # An extension has replaced the built-in tool, and may do more than read.
            name = f"extension_{name}"
        command = arguments.get("command") if kind == "command" else None
        return ToolUse(request["id"], name, arguments, command, request.get("diff"))

    def _write(self, **record: object) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(json.dumps(record).encode() + b"\n")

    async def _records(self) -> AsyncIterator[Any]:
        """Yield Pi's JSON records. One can contain a whole run, too much for `readline`."""
        pending = bytearray()
        while chunk := await self._stdout.read(1 << 16):
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    # A version manager's shim may print a line of its own.
                    if line.startswith(b"{"):
                        yield json.loads(line)


def _refusal(error: str) -> DurableAgentError:
    if error.startswith(_NO_LOGIN):
        first = error.partition("\n")[0]
        return NotFound(
            f"Pi is not logged in: {first} Run `pi auth login PROVIDER` in a terminal, "
            "or give the provider's key in env=."
        )
    return DurableAgentError(f"Pi refused the prompt: {error}")
