"""The harness for OpenAI's Codex, which uses the Codex app server."""

import asyncio
import contextlib
import importlib
import json
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from ...._core.errors import DurableAgentError, InvalidInput, NotFound
from ...models.harness import Link, Send
from ..program import Program, extra
from .rollout import PART, Rollout
from .tools import RESERVED, TOOLS
from .turn import BACKGROUND, Turn
from .wire import HOOKS, Json, Wire

log = logging.getLogger("durable_agent")

TESTED = "0.173"
_INSTRUCTIONS = "instructions"
_SETTINGS = (
    # Subagents have their own histories, and a goal starts turns that nobody asked for.
    "agents.enabled=false",
    "features.multi_agent_v2=false",
    "features.goals=false",
    # Text that the model types into a terminal bypasses both hooks and approvals.
    "features.unified_exec_tty=false",
)


class Codex(Program):
    """OpenAI's Codex, with your own settings and login.

    Args:
        cwd: The folder that Codex works in, or a `Sandbox`.
        model: The model's name. By default, the model in Codex's settings.
        env: Variables to add to Codex's environment. They are not stored.
        command: The program's path. By default, that of the `codex` extra, or else `codex` on PATH.
    """

    name = "codex"
    tools = TOOLS
    limits = (
        "Codex's web searches are made by the model's provider, and recorded afterwards.",
        "A command that Codex leaves running is recorded without its end, and stops with the run.",
        "The gate may not show in which folder a command of one of Codex's scripts runs.",
        "Your own Codex hooks are not gated, and may change a call after it has been approved.",
    )

    def check(self) -> None:
        self._program()

    @contextlib.asynccontextmanager
    async def start(self, link: Link) -> AsyncIterator[Send]:
        if taken := sorted(RESERVED & {tool["name"] for tool in link.tools}):
            raise InvalidInput(f"Codex has a tool called {taken[0]!r}. Give yours another name.")
        wire, rollout = Wire(link.scratch / "hooks"), Rollout(link)
        turn = Turn(link, wire, rollout, self.cwd)
        flags = [part for setting in (*_SETTINGS, *wire.hook_settings) for part in ("-c", setting)]
        process = await link.launch([self._program(), "app-server", *flags], self._env)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(wire.close)
            await wire.open(process, turn.notified, turn.requested, turn.hooked)
            await self._greet(wire)
            options = await self._options(link, wire)
            if link.history.get(PART):
                opened = await _resume(link, wire, rollout, options)
            else:
                opened = await _begin(link, wire, rollout, options)
                stack.push_async_callback(_delete_thread, wire, opened["thread"]["id"], rollout)
            turn.is_sandboxed = opened["sandbox"]["type"] != "dangerFullAccess"
            # "untrusted" asks about more commands. But if the sandbox blocks a command that was
            # approved under that policy, Codex silently runs it again outside the sandbox.
            policy = "on-request" if turn.is_sandboxed else "untrusted"
            if link.history.get(_INSTRUCTIONS, "") != link.instructions:
                await link.mirror(_INSTRUCTIONS, link.instructions, replace=True)

            async def send(prompt: str) -> str:
                text = [{"type": "text", "text": prompt}]
                thread = opened["thread"]["id"]
                await wire.request("turn/start", threadId=thread, input=text, approvalPolicy=policy)
                ended = await wire.wait(turn.ended)
                if ended["status"] != "completed":
                    reason = (ended.get("error") or {}).get("message", ended["status"])
                    raise DurableAgentError(f"Codex did not answer: {reason}")
                return turn.answer

            yield send

    def _program(self) -> str:
        if self._command is None:
            with contextlib.suppress(ImportError, FileNotFoundError):
                return str(importlib.import_module("codex_cli_bin").bundled_codex_path())
        return self._find("codex", extra("codex"))

    async def _greet(self, wire: Wire) -> None:
        hello = await wire.request(
            "initialize",
            clientInfo={"name": "durable_agent", "version": "1"},
            capabilities={"experimentalApi": True},
        )
        wire.write(method="initialized")
        version = hello["userAgent"].partition("/")[2].partition(" ")[0]
        if not version.startswith(f"{TESTED}."):
            log.warning("Codex %s has not been tested with durable-agent; %s has.", version, TESTED)
        login = await wire.request("account/read")
        if login["requiresOpenaiAuth"] and not login["account"]:
            raise NotFound(f"Codex is not logged in. Run `{self._program()} login` in a terminal.")

    async def _options(self, link: Link, wire: Wire) -> Json:
        [listed] = (await wire.request("hooks/list", cwds=[str(self.cwd)]))["data"]
        ours = [hook for hook in listed["hooks"] if hook.get("command") == wire.hook]
        if len(ours) != len(HOOKS):
            raise DurableAgentError(
                "Codex did not take the hooks that gate its tools, so nothing was run. "
                f"Use Codex {TESTED}, with no policy that allows only managed hooks."
                + "".join(f"\n{warning}" for warning in listed["warnings"])
            )
        trust = {h["key"]: {"enabled": True, "trusted_hash": h["currentHash"]} for h in ours}
        return {
            "cwd": str(self.cwd),
            "model": self._model,
            "developerInstructions": link.instructions or None,
            "approvalPolicy": "on-request",
            "approvalsReviewer": "user",
            "config": {"hooks.state": trust},
        }


def _offered(link: Link) -> list[Json]:
    return [
        {
            "type": "function",
            "name": tool["name"],
            "description": tool["description"],
            "inputSchema": tool["parameters"],
        }
        for tool in link.tools
    ]


async def _begin(link: Link, wire: Wire, rollout: Rollout, options: Json) -> Json:
    # The other history mode depends on a database in Codex's home folder.
    started = await wire.request(
        "thread/start", **options, historyMode="legacy", dynamicTools=_offered(link)
    )
    rollout.path = Path(started["thread"]["path"])
    return started


async def _resume(link: Link, wire: Wire, rollout: Rollout, options: Json) -> Json:
    thread = rollout.restore(_offered(link))
    resumed = await wire.request(
        "thread/resume", **options, threadId=thread, path=str(rollout.path), excludeTurns=True
    )
    notes = [
        f"This command was stopped in the background. It may have run, in part or whole: {command}"
        for command in json.loads(link.history.get(BACKGROUND) or "[]")
    ]
    if link.history.get(_INSTRUCTIONS, "") != link.instructions:
        notes.append(f"These replace the agent's earlier instructions:\n{link.instructions}")
    items = rollout.closings() + [
        {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": note}]}
        for note in notes
    ]
    if items:
        await wire.request("thread/inject_items", threadId=thread, items=items)
        await rollout.mirror()
    if link.history.get(BACKGROUND, "[]") != "[]":
        await link.mirror(BACKGROUND, "[]", replace=True)
    return resumed


async def _delete_thread(wire: Wire, thread: str, rollout: Rollout) -> None:
    """Delete a new thread from Codex's home folder, where it would soon be out of date."""
    with contextlib.suppress(Exception):
        await asyncio.wait_for(wire.request("thread/delete", threadId=thread), 2)
    if rollout.path:
        rollout.path.unlink(missing_ok=True)
