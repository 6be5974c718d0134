"""Gates and records each of Claude Code's tool calls, using the SDK's hooks."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import claude_agent_sdk as sdk
from claude_agent_sdk.types import SyncHookJSONOutput

from ...models.harness import Link, ToolResult, ToolUse
from .transcript import Json, blocks_of
from .uses import result_in, use_of

T = TypeVar("T")
Mirrored: TypeAlias = Callable[[str], Coroutine[Any, Any, None]]

SERVER = "notebook"
LONGEST_WAIT = 2_000_000
"""The hook timeout in seconds (23 days). Claude Code's timers cannot count much higher."""


class Calls:
    """Passes Claude Code's calls through the gate, and reports their results.

    The gate is a PreToolUse hook, because the permission callback is not called for calls that the
    user's settings allow.

    Args:
        mirrored: Takes a call's id. Returns once the journal has the reply that contains the call,
            and all results so far.
    """

    def __init__(self, link: Link, cwd: Path, mirrored: Mirrored) -> None:
        self._link, self._cwd, self._mirrored = link, cwd, mirrored
        self._notebook = {f"mcp__{SERVER}__{tool['name']}" for tool in link.tools}
        self._notebook_call = ""
        self._unasked: dict[str, ToolUse] = {}
        self._allowed: set[str] = set()
        self._in_order = asyncio.Lock()
        loop = asyncio.get_running_loop()
        self._results: dict[str, asyncio.Future[ToolResult]] = defaultdict(loop.create_future)
        self._tasks: set[asyncio.Task[Any]] = set()
        self.failure: asyncio.Future[BaseException] = loop.create_future()
        """The first exception of a task. The SDK would only tell the model, and continue."""

    def options(self) -> sdk.ClaudeAgentOptions:
        matcher = partial(sdk.HookMatcher, timeout=LONGEST_WAIT, on_failure="block")
        hooks: Any = {
            "PreToolUse": [matcher(hooks=[self._before_call])],
            "PostToolBatch": [matcher(hooks=[self._before_model])],
        }
        tools = [
            sdk.SdkMcpTool(
                tool["name"],
                tool["description"],
                {"type": "object", "properties": {}} | tool["parameters"],
                partial(self._call_notebook, tool["name"]),
            )
            for tool in self._link.tools
        ]
        return sdk.ClaudeAgentOptions(
            hooks=hooks,
            can_use_tool=self._confirm,
            mcp_servers={SERVER: sdk.create_sdk_mcp_server(SERVER, tools=tools)} if tools else {},
        )

    def see(self, message: Json) -> None:
        """Note the calls and the results in a message of the conversation."""
        for call in blocks_of(message, "tool_use"):
            self._unasked[call["id"]] = ToolUse(call["id"], call["name"], call["input"])
        for block in blocks_of(message, "tool_result"):
            id, result = block["tool_use_id"], result_in(block)
            if not self._results[id].done():
                self._results[id].set_result(result)
            # Claude Code refuses a malformed call before any hook runs, so it is not recorded.
            if (use := self._unasked.pop(id, None)) and not result.is_error:
                self._spawn(self._link.happened(use, result))

    async def settle(self) -> None:
        """Wait until the journal has the outcome of every call."""
        while self._tasks:
            await asyncio.wait(self._tasks)
        if self.failure.done():
            raise self.failure.result()

    def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Start a task. If shielded, it continues even when Claude Code cancels its hook."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_result(error)

    async def _before_call(self, hook: Any, *_: object) -> SyncHookJSONOutput:
        self._unasked.pop(hook["tool_use_id"], None)
        if "agent_id" in hook:  # a skill can start a subagent
            refusal: str | None = "Subagents cannot use tools here."
        else:
            # Not shielded: if the reply is interrupted, Claude Code withdraws the call.
            await self._spawn(self._mirrored(hook["tool_use_id"]))
            refusal = await asyncio.shield(self._spawn(self._ask(hook)))
        if refusal is None:
            self._allowed.add(hook["tool_use_id"])
        return {
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "allow" if refusal is None else "deny",
                "permissionDecisionReason": refusal or "",
            }
        }

    async def _ask(self, hook: Json) -> str | None:
        id = hook["tool_use_id"]
        if hook["tool_name"] in self._notebook:
            # Notebook tools are not marked read-only, so they run one at a time.
            self._notebook_call = id
            return None
        async with self._in_order:
            use = await asyncio.to_thread(use_of, hook, self._cwd)
        refusal = await self._link.ask(use)
        if refusal is None:
            self._spawn(self._report(id))
        return refusal

    async def _report(self, id: str) -> None:
        result = await self._results[id]
        await self._mirrored(id)
        await self._link.finished(id, result)

    async def _before_model(self, hook: Any, *_: object) -> SyncHookJSONOutput:
        if "agent_id" not in hook:
            await self.settle()
        return {}

    async def _confirm(
        self, name: str, arguments: Json, context: sdk.ToolPermissionContext
    ) -> sdk.PermissionResult:
        """Answer the permission callback, which repeats some calls that the hook has allowed."""
        if context.tool_use_id in self._allowed:
            return sdk.PermissionResultAllow()
        return sdk.PermissionResultDeny(message="This call has not passed the notebook's gate.")

    async def _call_notebook(self, name: str, arguments: Json) -> Json:
        id, self._notebook_call = self._notebook_call, ""
        result = await asyncio.shield(self._spawn(self._link.call(name, arguments, id)))
        return {"content": [{"type": "text", "text": result.text}], "is_error": result.is_error}
