"""Claude Code, through its Agent SDK and the program that the SDK bundles."""

import importlib
import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from .._core.errors import InvalidInput, NotFound
from .._core.redaction import keep_secret
from .._models import prices
from .._models.harness import Harness, Link, Send

_INSTALL = 'In a clone of durable-agent, run `pip install ".[claude]"`'
_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD")


class ClaudeCode(Harness):
    """Claude Code, with your own settings and login. It needs the `claude` extra.

    Args:
        cwd: The folder that it works in.
        model: A name or an alias, as `claude --model` takes. By default, its own choice.
        env: Variables to add to its environment. They are not stored.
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
    takes_tools = True

    def __init__(
        self,
        cwd: str | os.PathLike[str] = ".",
        *,
        model: str | None = None,
        env: Mapping[str, str] | None = None,
        command: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(cwd)
        env = {} if env is None else env
        if model is not None and not (isinstance(model, str) and model):
            raise InvalidInput(f"model= is a name such as 'sonnet', not {model!r}.")
        if command is not None and not isinstance(command, str | os.PathLike):
            raise InvalidInput(f"command= is the path of Claude Code, not {command!r}.")
        if not isinstance(env, Mapping) or not all(
            isinstance(x, str) for x in [*env, *env.values()]
        ):
            raise InvalidInput("env= is a dict of variables, whose names and values are strings.")
        self._model, self._env, self._command = model, dict(env), command
        for name, value in env.items():
            if any(word in name.upper() for word in _SECRET_WORDS):
                keep_secret(value)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"model": self._model} if self._model else {}

    def check(self) -> None:
        self._program()
        for name in ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
            keep_secret(os.environ.get(name))
        prices.library()  # slow to import, so not left to the event loop

    def start(self, link: Link) -> AbstractAsyncContextManager[Send]:
        from .claude_code_program import running

        return running(link, self._program(), self.cwd, self._model, self._env)

    def _program(self) -> str:
        try:
            sdk = importlib.import_module("claude_agent_sdk")
        except ImportError as error:
            raise NotFound(f"ClaudeCode needs the claude-agent-sdk package. {_INSTALL}.") from error
        bundled = Path(sdk.__path__[0], "_bundled", "claude.exe" if os.name == "nt" else "claude")
        wanted = Path(self._command or bundled).expanduser()
        if found := shutil.which(wanted):
            return str(Path(found).absolute())
        raise NotFound(
            f"Claude Code is not at {wanted}. Give its path as command=, or leave that out to use "
            f"the copy that comes with claude-agent-sdk. {_INSTALL} to get that."
        )
