"""Runs one prompt in OpenCode. Our plugin sends its hooks and events in order, on one pipe."""

import asyncio
import json
import logging
import re
from asyncio.subprocess import Process
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...._core.errors import DurableAgentError, NotFound
from ...._core.usage import Usage
from ...models.harness import Link, ToolResult, ToolUse
from .calls import TOOLS, TURNED_OFF, describe
from .history import History, Record
from .server import Server

TESTED = "1.19."
_MARK = b"durable-agent:"
_LISTENING = re.compile(rb"opencode server listening on http://127\.0\.0\.1:(\d+)")
_PREFIX = "notebook_"
_NEEDS_A_PERSON = (
    "OpenCode's settings let this be read only if a person agrees, and reads are not shown to one. "
    "If you need it, use a shell command, which is."
)


class _Refused(Exception):
    """A refusal that the plugin's hook throws, so that OpenCode tells its model the reason."""


@dataclass
class _Call:
    stored: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when OpenCode has added the call to the reply. The call's hook can run earlier."""
    allowed_as: str | None = None


class Turn:
    def __init__(
        self, link: Link, process: Process, server: Server, cwd: Path, model: str | None
    ) -> None:
        self._link, self._process, self._server = link, process, server
        self._cwd, self._model = cwd, model
        self._history = History(link)
        self._offered = {_PREFIX + tool["name"]: tool for tool in link.tools}
        self._session = self._reply = ""
        self._loaded = self._began = False
        self._replaced: set[str] = set()
        self._calls: dict[str, _Call] = {}
        self._error: Record | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._reports: list[asyncio.Task[None]] = []
        self._ended: asyncio.Future[BaseException | None]
        self._ended = asyncio.get_running_loop().create_future()

    async def send(self, prompt: str) -> str:
        self._spawn(self._listen())
        self._spawn(self._begin(prompt))
        if failure := await self._ended:
            raise failure
        return "\n\n".join(part["text"] for part in self._history.parts_of(self._reply, "text"))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task. If it fails, the prompt fails, and the plugin gets no more answers."""

        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (failure := task.exception()) and not self._ended.done():
                self._ended.set_result(failure)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(done)
        return task

    async def _begin(self, prompt: str) -> None:
        request = self._server.request
        # Give a title, so that OpenCode makes no model call to generate one.
        session = await request("POST", "/session", {"title": "durable-agent"})
        if not session["version"].startswith(TESTED):
            logging.getLogger("durable_agent").warning(
                "OpenCode %s is untested. The tested versions are %sx.", session["version"], TESTED
            )
        names = Counter(await request("GET", "/experimental/tool/ids"))
        self._replaced = {name for name, count in names.items() if count > 1}
        if not self._loaded:
            raise DurableAgentError(
                "OpenCode did not load the plugin that holds its tools at the gate, so it was "
                "given no prompt. Unset OPENCODE_PURE if it is set, or read OpenCode's log."
            )
        if clashes := self._replaced & self._offered.keys():
            raise DurableAgentError(f"OpenCode already has a tool {min(clashes)!r}. Rename one.")
        self._session = session["id"]
        if self._history.records:
            events = self._history.restore(session)
            replay = {"directory": str(self._cwd), "events": events}
            self._session = (await request("POST", "/sync/replay", replay))["sessionID"]
        message: Record = {
            "parts": [{"type": "text", "text": prompt}],
            "tools": dict.fromkeys(TURNED_OFF, False),
        }
        if self._model:
            provider, _, model = self._model.partition("/")
            message["model"] = {"providerID": provider, "modelID": model}
        await request("POST", f"/session/{self._session}/prompt_async", message)

    async def _listen(self) -> None:
        assert self._process.stdout
        async for line in _lines(self._process.stdout):
            if line.startswith(_MARK):
                message = json.loads(line.removeprefix(_MARK))
                if "id" in message:
                    self._spawn(self._answer(message["id"], message["type"], message["data"]))
                elif message["data"].get("sessionID") == self._session:
                    self._observe(message["type"], message["data"])
            elif (found := _LISTENING.match(line)) and not self._server.port.done():
                self._server.port.set_result(int(found[1]))
        raise DurableAgentError("OpenCode ended before it had answered.")

    async def _answer(self, number: int, kind: str, data: Record) -> None:
        try:
            reply = {"value": await self._handle(kind, data)}
        except _Refused as refusal:
            reply = {"error": str(refusal)}
        if not self._ended.done():
            assert self._process.stdin
            self._process.stdin.write(json.dumps({"id": number, **reply}).encode() + b"\n")

    async def _handle(self, kind: str, data: Record) -> object:
        match kind:
            case "set-up":
                return {
                    "instructions": self._link.instructions,
                    "tools": self._offered,
                    "shellEnv": self._server.shell_env,
                }
            case "loaded":
                # MCP tools are named after their server, so one could take the name of a notebook
                # tool, which this gate does not check.
                for server in data["servers"]:
                    start = re.sub(r"[^\w-]", "_", server, flags=re.ASCII) + "_"
                    if any(name.startswith(start) for name in self._offered):
                        raise DurableAgentError(
                            f"OpenCode's MCP server {server!r} could hide the notebook's tools, "
                            f"whose names begin with {_PREFIX!r}. Rename the server."
                        )
                self._loaded = True
            case "model":
                if data["sessionID"] == self._session:
                    await self._settle()
            case "ask":
                await self._ask(data)
            case "call":
                name = self._offered[data["tool"]]["name"]
                result = await self._link.call(name, data["args"], data["callID"])
                if result.is_error:
                    raise _Refused(result.text)
                return result.text
            case _:
                raise _Refused(f"{kind!r} is not understood.")
        return None

    async def _ask(self, data: Record) -> None:
        name, id = data["tool"], data["callID"]
        if data["sessionID"] != self._session or name in TURNED_OFF:
            raise _Refused("Subagents and questions are turned off here. Do the work yourself.")
        call = self._calls.setdefault(id, _Call())
        await call.stored.wait()
        await self._history.save()
        if name in self._offered:
            return
        if name in self._replaced:
            name = f"custom_{name}"  # It may be less safe than the tool that it replaces.
        use = await asyncio.to_thread(describe, id, name, data["args"], self._cwd)
        if (reason := await self._link.ask(use)) is not None:
            raise _Refused(reason)
        call.allowed_as = name

    def _observe(self, kind: str, data: Record) -> None:
        match kind, data:
            case "message.updated", {"info": message}:
                if message["role"] == "assistant" and message["id"] not in self._history.records:
                    self._reply, self._error = message["id"], None
                if message["id"] == self._reply:
                    self._error = message.get("error", self._error)
                self._history.put(message)
            case "message.part.updated", {"part": part}:
                if part["messageID"] == self._reply:
                    self._observe_part(part)
                self._history.put(part)
            case "message.part.delta", {"field": "text", "delta": text}:
                part = self._history.records[data["partID"]]
                self._history.put(part | {"text": part["text"] + text})
                if part["type"] == "text":
                    self._link.say(text)
            case "permission.asked", _:
                self._spawn(self._permit(data))
            case "session.error", {"error": error}:
                self._error = error
                if not self._began:
                    raise _failure(error)
            case "session.status", {"status": {"type": "busy"}}:
                self._began = True
            case "session.status", {"status": {"type": "idle"}} if self._began:
                self._spawn(self._end())

    def _observe_part(self, part: Record) -> None:
        if part["type"] == "step-finish" and part["id"] not in self._history.records:
            tokens = part["tokens"]
            usage = Usage(
                input_tokens=tokens["input"] + tokens["cache"]["read"] + tokens["cache"]["write"],
                output_tokens=tokens["output"] + tokens["reasoning"],
                cached_tokens=tokens["cache"]["read"],
                cache_write_tokens=tokens["cache"]["write"],
                reasoning_tokens=tokens["reasoning"],
                cost=part["cost"] or None,  # OpenCode also reports 0 for an unknown price.
            )
            self._link.spend(usage)
        if part["type"] != "tool":
            return
        id, state = part["callID"], part["state"]
        if state["status"] == "running":
            self._calls.setdefault(id, _Call()).stored.set()
        elif state["status"] != "pending" and (call := self._calls.pop(id, None)):
            if (state.get("metadata") or {}).get("interrupted"):
                raise _failure(self._error)
            failed = state["status"] == "error"
            result = ToolResult(state["error" if failed else "output"], failed)
            if call.allowed_as:
                self._reports.append(self._spawn(self._link.finished(id, result)))
            elif (part.get("metadata") or {}).get("providerExecuted"):
                use = ToolUse(id, part["tool"], state["input"])
                self._reports.append(self._spawn(self._link.happened(use, result)))

    async def _permit(self, asked: Record) -> None:
        """Answer a permission request. Allow calls that our gate has checked, but not reads."""
        reply = {"reply": "reject", "message": _NEEDS_A_PERSON}
        call = self._calls.get((asked.get("tool") or {}).get("callID", ""))
        gated = call and call.allowed_as and TOOLS.get(call.allowed_as) != "read"
        if gated or asked["permission"] == "doom_loop":
            reply = {"reply": "once"}
        with suppress(NotFound):  # One refusal also ends the other pending requests.
            await self._server.request("POST", f"/permission/{asked['id']}/reply", reply)

    async def _settle(self) -> None:
        """Write all that has happened to the journal, before a model call or the final answer."""
        if self._calls:
            raise _failure(self._error)
        reports, self._reports = self._reports, []
        await asyncio.gather(*reports)
        await self._history.save()

    async def _end(self) -> None:
        await self._settle()
        if self._error or "finish" not in self._history.records.get(self._reply, {}):
            raise _failure(self._error)
        if not self._ended.done():
            self._ended.set_result(None)


def _failure(error: Record | None) -> DurableAgentError:
    if error is None:
        return DurableAgentError("OpenCode gave up on a reply before it had ended.")
    data = error.get("data") or {}
    text = (data.get("message") or error["name"]).split("\n    at ")[0]
    if error["name"] == "ProviderAuthError" or data.get("statusCode") == 401 or "ModelNot" in text:
        return NotFound(
            f"OpenCode cannot use its model: {text}\nLog in with `opencode auth login`, or give "
            "the provider's key in env=. `opencode models` lists the names that model= takes."
        )
    return DurableAgentError(f"OpenCode failed: {text}")


async def _lines(stream: asyncio.StreamReader) -> AsyncIterator[bytes]:
    """Yield lines of any length. `readline` has a limit, and a line can contain an image."""
    line = bytearray()
    while chunk := await stream.read(1 << 16):
        *ends, start = chunk.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += start
