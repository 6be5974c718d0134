"""Handles one turn of Codex: gates its calls, and delays its model until they are recorded.

The gate is a hook, because Codex asks for no approval when the user's rules allow a call. When
Codex does ask for approval, we accept only the calls that the hook has allowed.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ...._core.usage import Usage
from ...models.harness import Link, ToolResult, ToolUse
from .rollout import Rollout, text_of
from .tools import COMMAND, command_use, report_of, use_of
from .wire import Json, Wire

BACKGROUND = "background"
"""The part of the history that lists the commands which Codex has left running."""
_SCRIPT_CALL_TIMEOUT = 10
"""Seconds for which a call in a script may delay the next step. Codex waits equally long."""
_LEFT_RUNNING = "Codex went on without a result. If this started, it may still be running."


class Turn:
    def __init__(self, link: Link, wire: Wire, rollout: Rollout, cwd: Path) -> None:
        self._link, self._wire, self._rollout, self._cwd = link, wire, rollout, cwd
        self.ended: asyncio.Future[Json] = asyncio.Future()
        self.answer = ""
        self.is_sandboxed = True
        self._seen: set[str] = set()
        self._allowed: dict[str, ToolUse] = {}
        self._open: set[str] = set()
        """The ids of the calls that were allowed, and whose results are not reported yet."""
        self._running: dict[str, str] = {}
        self._background: list[str] = []
        self._busy = 0
        """How many gates, notebook tools and reports the model has to wait for."""
        self._waiters = 0
        """How many gates and model calls may be waiting for open calls."""
        self._streaming = self._has_replied = False
        self._response: str | None = None

    def notified(self, method: str, params: Json) -> None:
        match method, params:
            case "item/agentMessage/delta", {"delta": text}:
                self._link.say(text)
            case "item/completed", {"item": {"type": "agentMessage", "text": text}}:
                self.answer = text
            case "item/started", {"item": {"type": "commandExecution"} as item}:
                self._running[item["id"]] = item["command"]
            case "item/completed", {"item": item} if report := report_of(item):
                self._running.pop(item["id"], None)
                self._wire.spawn(self._completed(*report))
            case "turn/completed", {"turn": turn} if not self.ended.done():
                self._wire.spawn(self._end(turn))

    async def hooked(self, event: Json) -> str | None:
        """Handle a hook's event. Return the reason for a refusal, or None to let Codex continue."""
        match event["hook_event_name"]:
            case "PreModelRequest":
                await self._settle()
                self._streaming = True
            case "PostModelRequest":
                if used := event.get("token_usage"):
                    usage = Usage(
                        input_tokens=used["input_tokens"],
                        output_tokens=used["output_tokens"],
                        cached_tokens=used.get("cached_input_tokens", 0),
                        reasoning_tokens=used.get("reasoning_output_tokens", 0),
                    )
                    self._link.spend(usage)
                self._streaming, self._response = False, event.get("response_id")
                self._has_replied |= event["status"] == "completed"
            case "PreToolUse" if all(t["name"] != event["tool_name"] for t in self._link.tools):
                id = event["tool_use_id"]
                with self._at_a_gate():
                    await self._mirror_reply()
                    return await self._ask(
                        id, use_of(event, self._rollout.calls.get(id), self._cwd)
                    )
            case "PermissionRequest" if not self._is_as_allowed(event):
                return "This is not the call that was approved: a hook has changed it."
            case "PostToolUse" if event["tool_name"] not in ("Bash", "apply_patch"):
                result = ToolResult(text_of(event["tool_response"]))
                await self._finish(event["tool_use_id"], result)
        return None

    async def requested(self, method: str, params: Json) -> Json | None:
        match method:
            case "item/commandExecution/requestApproval" | "item/fileChange/requestApproval":
                return {"decision": "accept" if await self._approves(params) else "decline"}
            case "mcpServer/elicitation/request":
                kind = (params.get("_meta") or {}).get("codex_approval_kind")
                gated = any(self._allowed[id].name.startswith("mcp__") for id in self._open)
                return {"action": "accept" if kind == "mcp_tool_call" and gated else "decline"}
            case "item/tool/call":
                with self._at_a_gate():
                    await self._mirror_reply()
                    result = await self._link.call(
                        params["tool"], params["arguments"], params["callId"]
                    )
                content = [{"type": "inputText", "text": result.text}]
                return {"contentItems": content, "success": not result.is_error}
        return None

    async def _ask(self, id: str, use: ToolUse) -> str | None:
        self._seen.add(id)
        self._allowed.pop(id, None)
        refusal = await self._link.ask(use)
        if refusal is None:
            self._allowed[id] = use
            self._open.add(id)
            self._wire.spawn(self._watch(id, use))
        return refusal

    def _is_as_allowed(self, event: Json) -> bool:
        name, given = event["tool_name"], event["tool_input"]
        uses = self._allowed.values()
        if name not in ("Bash", "apply_patch"):
            return any(use.name == name and use.arguments == (given or {}) for use in uses)
        text = given["command"].strip()
        commands = [use.arguments["cmd"].strip() for use in uses if use.name == COMMAND]
        if name == "Bash":
            return text in commands
        # Codex extracts the patch from a shell command that would apply it.
        return any(text in command for command in commands) or any(
            use.arguments == {"input": text} for use in uses
        )

    async def _approves(self, params: Json) -> bool:
        id = params["itemId"]
        use = self._allowed.get(id)
        if (
            use is None
            or params.get("kind", "command") != "command"
            or params.get("networkApprovalContext")
        ):
            return False
        if use.name != COMMAND or not params.get("cwd") or id in self._rollout.calls:
            return True
        # For a command in a script, the hook gets only the command's text, so the gate has not
        # shown its folder or its sandbox permissions.
        written = {**use.arguments, "workdir": params["cwd"]}
        if self.is_sandboxed:
            written["sandbox_permissions"] = "require_escalated"
        whole = command_use(f"{id}-in-full", written, self._cwd)
        if whole.arguments == use.arguments:
            return True
        with self._at_a_gate():
            await self._finish(id, ToolResult("Not run yet: Codex has more to ask about it."))
            return await self._ask(id, whole) is None

    async def _watch(self, id: str, use: ToolUse) -> None:
        """Finish a call that has no end event, because Codex rejects it or leaves it running."""
        deadline = time.monotonic() + _SCRIPT_CALL_TIMEOUT
        while id in self._open and self._allowed[id] is use:
            self._rollout.read()
            in_a_script = id not in self._rollout.calls
            if (output := self._rollout.outputs.get(id)) is not None:
                await asyncio.sleep(0.05)  # An event with more detail may still arrive.
                await self._finish(id, ToolResult(output, id not in self._running))
            elif in_a_script and self._waiters and time.monotonic() > deadline:
                await self._finish(id, ToolResult(_LEFT_RUNNING))
            await asyncio.sleep(0.05)

    async def _completed(self, use: ToolUse, result: ToolResult) -> None:
        if use.id in self._seen:
            await self._finish(use.id, result)
        else:
            with self._blocking_the_model():
                await self._link.happened(use, result)

    async def _finish(self, id: str, result: ToolResult) -> None:
        if id in self._open:
            self._open.remove(id)
            with self._blocking_the_model():
                await self._mirror_background()
                await self._link.finished(self._allowed[id].id, result)

    async def _mirror_reply(self) -> None:
        """Wait for the reply to end, then mirror it. Codex starts calls while a reply streams."""
        await self._until(lambda: not self._streaming)
        self._has_replied = True
        if response := self._response:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await self._until(lambda: response in self._rollout.responses)
        await self._rollout.mirror()

    async def _mirror_background(self) -> None:
        commands = [
            command
            for id, command in self._running.items()
            if id in self._allowed and id not in self._open
        ]
        if commands != self._background:
            self._background = commands
            await self._link.mirror(BACKGROUND, json.dumps(commands), replace=True)

    async def _settle(self) -> None:
        self._waiters += 1
        await self._until(lambda: not self._busy and not self._open)
        self._waiters -= 1
        await self._mirror_background()
        if self._has_replied:  # Before the first reply, a restart sends the prompt again.
            await self._rollout.mirror()

    async def _end(self, turn: Json) -> None:
        await self._settle()
        self.ended.set_result(turn)

    async def _until(self, condition: Callable[[], bool]) -> None:
        pause = 0.005
        while not condition():
            await asyncio.sleep(pause := min(pause * 1.5, 0.1))
            self._rollout.read()

    @contextlib.contextmanager
    def _blocking_the_model(self) -> Iterator[None]:
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1

    @contextlib.contextmanager
    def _at_a_gate(self) -> Iterator[None]:
        self._waiters += 1
        try:
            with self._blocking_the_model():
                yield
        finally:
            self._waiters -= 1
