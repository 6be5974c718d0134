"""The Pi coding agent, in its RPC mode, with an extension of ours as the gate."""

import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from .._core.errors import InvalidInput, NotFound
from .._core.redaction import keep_secret
from .._models.harness import Harness, Link, Send
from .pi_conversation import INSTALL, Conversation
from .pi_session_file import SessionFile

_EXTENSION = Path(__file__).with_name("pi_extension.js")
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


class Pi(Harness):
    """The Pi coding agent, with the user's own settings, extensions and login.

    Args:
        cwd: The folder that it works in.
        model: As for `pi --model`, such as `"provider/id"`. By default, Pi's own choice.
        env: Added to its environment, and never stored.
        command: The path of the program. By default, `pi` on PATH.
    """

    name = "pi"
    tools = {
        "read": "read",
        "grep": "read",
        "find": "read",
        "ls": "read",
        "edit": "edit",
        "write": "edit",
        "bash": "command",
        "powershell": "command",
    }
    limits = (
        "What Pi's extensions do other than in a tool call is not gated.",
        "If an extension's tool calls other tools, its own step ends at the first of them.",
    )
    takes_tools = True

    def __init__(
        self,
        cwd: str | os.PathLike[str] = ".",
        *,
        model: str | None = None,
        env: Mapping[str, str] | None = None,
        command: str | os.PathLike[str] = "pi",
    ) -> None:
        super().__init__(cwd)
        if model is not None and not (_is_text(model) and model):
            raise InvalidInput(f"model= is the name of one of Pi's models, not {model!r}.")
        program = os.fspath(command) if isinstance(command, os.PathLike) else command
        if not (_is_text(program) and program):
            raise InvalidInput(f"command= is the path of the program `pi`, not {command!r}.")
        env = {} if env is None else env
        if not isinstance(env, Mapping) or not all(map(_is_text, [*env, *env.values()])):
            raise InvalidInput("env= maps the names of variables to strings.")
        self._model, self._env = model, dict(env)
        # Pi is started in `cwd`, from where a relative path would lead elsewhere.
        self._command = str(Path(program).expanduser().absolute()) if os.sep in program else program
        for name, value in self._env.items():
            if _SECRET_NAME.search(name):
                keep_secret(value)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"model": self._model}

    def check(self) -> None:
        if not shutil.which(self._command, path=self._env.get("PATH")):
            raise NotFound(
                f"There is no program {self._command!r}. With Node 22.19 or newer, install Pi "
                f"with `{INSTALL}`, or give its path as command=."
            )

    @asynccontextmanager
    async def start(self, link: Link) -> AsyncIterator[Send]:
        session = SessionFile(link, self.cwd)
        setup = link.scratch / "setup.json"
        setup.write_text(json.dumps({"instructions": link.instructions, "tools": link.tools}))
        command = [self._command, "--mode", "rpc", "--extension", str(_EXTENSION)]
        command += ["--session", str(session.path)]
        command += ["--model", self._model] if self._model else []
        process = await link.launch(command, self._env | {"DURABLE_AGENT_PI_SETUP": str(setup)})
        conversation = Conversation(process, link, session, self.tools)
        try:
            yield conversation.send
        finally:
            await conversation.close()


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value
