"""OpenCode, as its own headless server, with a plugin of ours for the gate and the mirror."""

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
from .opencode_calls import TOOLS
from .opencode_server import ARGUMENTS, Server
from .opencode_turn import Turn

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


class OpenCode(Harness):
    """OpenCode, with its user's settings and login. Install it with `npm install -g opencode-ai`.

    Args:
        cwd: The folder that it works in.
        model: As `provider/model`. By default, its own choice.
        env: Added to its environment, and never stored.
        command: The program's path, if it is not `opencode` on PATH.
    """

    name = "opencode"
    tools = TOOLS
    limits = (
        "Subagents and questions to the user are turned off.",
        "A read that its settings would ask about, as of .env or another folder, is refused.",
        "OpenCode reports a reply's tokens only once its calls have ended, so those of a reply "
        "whose calls were open at a crash or a restart are not counted.",
        "Its own plugins, formatters and language servers run without a gate.",
    )
    takes_tools = True

    def __init__(
        self,
        cwd: str | os.PathLike[str] = ".",
        *,
        model: str | None = None,
        env: Mapping[str, str] | None = None,
        command: str | os.PathLike[str] = "opencode",
    ) -> None:
        super().__init__(cwd)
        if model is not None and not (isinstance(model, str) and re.fullmatch("[^/]+/.+", model)):
            raise InvalidInput(
                f"model= is 'provider/model', as `opencode models` lists them, not {model!r}."
            )
        if not isinstance(env or {}, Mapping) or not all(
            isinstance(text, str) for pair in (env or {}).items() for text in pair
        ):
            raise InvalidInput("env= maps names to values, all of them strings.")
        if not isinstance(command, str | os.PathLike) or not (program := os.fspath(command)):
            raise InvalidInput(f"command= is the path of the `opencode` program, not {command!r}.")
        # A path is meant from here, though the program starts in `cwd`.
        self._program = str(Path(program).expanduser().absolute()) if os.sep in program else program
        self._model = model
        self._env = dict(env or {})
        for name, value in self._env.items():
            if _SECRET_NAME.search(name):
                keep_secret(value)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"model": self._model}

    def check(self) -> None:
        if not shutil.which(self._program, path=self._env.get("PATH")):
            raise NotFound(
                f"There is no program {self._program!r}. Install OpenCode with "
                "`npm install -g opencode-ai`, or give its path in command=."
            )

    @asynccontextmanager
    async def start(self, link: Link) -> AsyncIterator[Send]:
        server = Server(self.cwd, self._env)
        process = await link.launch([self._program, *ARGUMENTS], server.env)
        turn = Turn(link, process, server, self.cwd, self._model)
        try:
            yield turn.send
        finally:
            await turn.close()
