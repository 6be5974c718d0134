"""Any coding agent that speaks the Agent Client Protocol on its standard streams."""

import asyncio
import hashlib
import importlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from .._core.errors import InvalidInput, NotFound
from .._core.redaction import keep_secret
from .._models.harness import Harness, Link, Send

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


class ACP(Harness):
    """A coding agent that speaks the Agent Client Protocol. It needs the extra `acp`.

    Args:
        command: What starts it, such as `["opencode", "acp"]`.
        cwd: The folder that it works in.
        model: One of those that it offers. By default, its own choice.
        env: Added to its environment, and never stored.
    """

    name = "acp"
    # The protocol says what kind of thing a call does. It need not say which tool does it.
    tools = {
        "read": "read",
        "search": "read",
        "edit": "edit",
        "delete": "edit",
        "move": "edit",
        "execute": "command",
    }
    limits = (
        "Only calls that the agent asks about wait at a gate, and its own settings decide which. "
        "Others are recorded once they have run, so a crash can hide one or lead to its repeat.",
        "Each prompt, fork and recovery starts a new session, which is given the history as text. "
        "The agent's reasoning, images and other state are not carried over.",
        "The agent does not wait for a result to be stored, so after a crash a call that had just "
        "finished can be reported as interrupted, and the model call after it be made again.",
        "Usage is what the agent reports at the end of a prompt, which may be too little or none. "
        "A crash loses it, and a budget cannot stop a prompt by it.",
        "The reason for a denial reaches the model at once only if no other call is open.",
        "A call that is still running 30 s after the next is asked for is shown as done, "
        "without its result, since the protocol does not say whether it waits for that one.",
        "The agent may give up on a notebook tool that waits long at its gate.",
    )
    takes_tools = True

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        *,
        cwd: str | os.PathLike[str] = ".",
        model: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(cwd)
        if (
            not isinstance(command, list | tuple)
            or not command
            or not all(isinstance(word, str | os.PathLike) for word in command)
        ):
            raise InvalidInput('command= is a program and its arguments: ["opencode", "acp"].')
        if model is not None and not isinstance(model, str):
            raise InvalidInput(f"model= is the name of one of the agent's models, not {model!r}.")
        if not isinstance(env or {}, Mapping) or not all(
            isinstance(text, str) for pair in (env or {}).items() for text in pair
        ):
            raise InvalidInput("env= maps names to values, all of them strings.")
        program, *self._arguments = map(os.fspath, command)
        # A path is meant from here, though the program starts in `cwd`.
        self._program = str(Path(program).expanduser().absolute()) if os.sep in program else program
        self._model = model
        self._env = dict(env or {})
        for name, value in self._env.items():
            if _SECRET_NAME.search(name):
                keep_secret(value)

    @property
    def settings(self) -> Mapping[str, Any]:
        # Arguments can hold a key.
        arguments = hashlib.sha256(repr(self._arguments).encode()).hexdigest()[:12]
        return {"program": Path(self._program).name, "arguments": arguments, "model": self._model}

    def check(self) -> None:
        _load("acp_session", "ACP(...)", extra="acp")
        if not shutil.which(self._program, path=self._env.get("PATH")):
            raise NotFound(
                f"There is no program {self._program!r}. Install the agent as its makers say, "
                "or give its whole path in command=."
            )

    @asynccontextmanager
    async def start(self, link: Link) -> AsyncIterator[Send]:
        from .acp_session import Session

        async with AsyncExitStack() as stack:
            session = Session(link, Path(self._program).name, self.cwd)
            servers = []
            if link.tools:
                await asyncio.to_thread(_load, "acp_tools", "Giving tools to ACP(...)", extra="mcp")
                from .acp_tools import offer

                server = offer(link.tools, session.client.call)
                servers.append(await stack.enter_async_context(server))
            process = await link.launch([self._program, *self._arguments], self._env)
            await stack.enter_async_context(session.over(process))
            await session.open(servers, self._model)
            yield session.send


def _load(module: str, purpose: str, *, extra: str) -> None:
    """The SDKs take seconds to import, which must not be spent on the event loop."""
    try:
        importlib.import_module(f".{module}", __package__)
    except ImportError as error:
        raise NotFound(
            f"{purpose} needs the extra `{extra}`. In durable-agent's folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
