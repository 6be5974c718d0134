"""The harness for Claude Code, which uses the Agent SDK and the program that the SDK bundles."""

import importlib
import os
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from ...._core.errors import NotFound
from ...models import prices
from ...models.harness import Link, Send
from ..program import Program, extra


class ClaudeCode(Program):
    """Claude Code, with your own settings and login. It needs the `claude` extra.

    Args:
        cwd: The folder that Claude Code works in, or a `Sandbox`.
        model: A name or an alias, as for `claude --model`. By default, Claude Code chooses.
        env: Variables to add to Claude Code's environment. They are not stored.
        command: The program's path. By default, the one that comes with `claude-agent-sdk`.
    """

    name = "claude-code"
    tools = {
        "Read": "read",
        "Glob": "read",
        "Grep": "read",
        "TodoWrite": "read",
        "ToolSearch": "read",
        "Edit": "edit",
        "NotebookEdit": "edit",
        "Write": "edit",
        "Bash": "command",
    }
    limits = (
        "Hooks in Claude Code's own settings run unasked, and can rewrite an approved call.",
        "Its subagents, background commands, schedules and slash commands are turned off.",
    )

    def check(self) -> None:
        self._program()
        prices.library()  # slow to import, so load it here and not on the event loop

    def start(self, link: Link) -> AbstractAsyncContextManager[Send]:
        from .program import running

        return running(link, self._program(), self.cwd, self._model, self._env)

    def _program(self) -> str:
        try:
            sdk = importlib.import_module("claude_agent_sdk")
        except ImportError:
            raise NotFound(
                f"ClaudeCode needs the claude-agent-sdk package. {extra('claude')}."
            ) from None
        bundled = Path(sdk.__path__[0], "_bundled", "claude.exe" if os.name == "nt" else "claude")
        return self._find(str(bundled), extra("claude"))
