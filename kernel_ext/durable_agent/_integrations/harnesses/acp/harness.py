"""The harness for any coding agent that speaks the Agent Client Protocol on stdin and stdout."""

import asyncio
import hashlib
import importlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from ...._core.errors import InvalidInput, NotFound
from ...models.harness import HasWorkspace, Link, Place, Send
from ..program import Program, extra


class ACP(Program):
    """A coding agent that speaks the Agent Client Protocol. It needs the extra `acp`.

    Args:
        command: The program and its arguments, such as `["opencode", "acp"]`.
        cwd: The folder that the agent works in, or a `Sandbox`.
        model: One of the models that the agent offers. By default, the agent chooses.
        env: Variables to add to the agent's environment. They are not stored.
    """

    name = "acp"
    # The keys are kinds of call, because the protocol need not give the name of the tool.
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
        "Usage is what the agent reports, which may be too little or none. Tokens are stored when "
        "a prompt ends, so a crash loses them, and a budget cannot stop a prompt by them.",
        "The reason for a denial reaches the model at once only if no other call is open.",
        "A call that is still running 30 s after the next is asked for is shown as done, "
        "without its result, since the protocol does not say whether it waits for that one.",
        "The agent may give up on a notebook tool that waits long at its gate.",
    )

    def __init__(
        self,
        command: Sequence[Place],
        *,
        cwd: Place | HasWorkspace = ".",
        model: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if (
            not isinstance(command, list | tuple)
            or not command
            or not all(isinstance(word, str | os.PathLike) for word in command)
        ):
            raise InvalidInput('command= is a program and its arguments: ["opencode", "acp"].')
        self._program, *self._arguments = map(os.fspath, command)
        super().__init__(cwd, model=model, env=env, command=self._program)

    @property
    def settings(self) -> Mapping[str, Any]:
        # Only a hash of the arguments is stored, because they can contain an API key.
        arguments = hashlib.sha256(repr(self._arguments).encode()).hexdigest()[:12]
        return {"program": Path(self._program).name, "arguments": arguments, "model": self._model}

    def check(self) -> None:
        _load("session", "ACP(...)", needs="acp")
        self._path()

    def _path(self) -> str:
        return self._find(self._program, "Install the agent as its makers say")

    @asynccontextmanager
    async def start(self, link: Link) -> AsyncIterator[Send]:
        from .session import Session

        async with AsyncExitStack() as stack:
            session = Session(link, Path(self._program).name, self.cwd)
            servers = []
            if link.tools:
                await asyncio.to_thread(_load, "tools", "Giving tools to ACP(...)", needs="mcp")
                from .tools import offer

                server = offer(link.tools, session.client.call)
                servers.append(await stack.enter_async_context(server))
            process = await link.launch([self._path(), *self._arguments], self._env)
            await stack.enter_async_context(session.over(process))
            await session.open(servers, self._model)
            yield session.send


def _load(module: str, purpose: str, *, needs: str) -> None:
    """Import a module that needs an extra. Call this on a thread: the SDKs take seconds to load."""
    try:
        importlib.import_module(f".{module}", __package__)
    except ImportError as error:
        raise NotFound(f"{purpose} needs the extra `{needs}`. {extra(needs)}.") from error
