"""What the runtime needs of a coding agent that has its own loop, tools and history."""

import os
from abc import ABC, abstractmethod
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from ..._core.errors import InvalidInput
from ..._core.usage import Usage

Send: TypeAlias = Callable[[str], Awaitable[str]]
"""Gives the program a prompt, and returns its answer once its history has been mirrored."""


@dataclass(frozen=True)
class ToolUse:
    """A call that the program is about to make with a tool of its own."""

    id: str
    """The program's own, which no other call in flight has."""
    name: str
    arguments: Mapping[str, Any]
    """JSON data that says all that the call does, and is the same if it is made again."""
    command: str | None = None
    diff: str | None = None
    """What its gate shows: a shell command, or a unified diff."""


@dataclass(frozen=True)
class ToolResult:
    """What the program's model is to be told of a call."""

    text: str
    is_error: bool = False


class Link(Protocol):
    """The journal, as a running harness sees it. Use it only on the event loop that started it."""

    @property
    def instructions(self) -> str:
        """The agent's, to add to the program's own system prompt. They may be empty."""

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The notebook's, for `call`: each has `name`, `description` and `parameters`."""

    @property
    def history(self) -> Mapping[str, str]:
        """All that has been mirrored, by name. If there is any, the program goes on from that.

        It may be a fork's, or end earlier than the program's own copy, which must not be used.
        """

    @property
    def scratch(self) -> Path:
        """A private folder, which is removed when the program has stopped."""

    def result_of(self, call: str) -> ToolResult | None:
        """For a call that `history` leaves open. The prompt tells of any not asked for."""

    def say(self, text: str) -> None:
        """The next piece of what the model writes."""

    def spend(self, usage: Usage) -> None:
        """What one more model call has used."""

    async def mirror(self, name: str, text: str, *, replace: bool = False) -> None:
        """Add to a part of the program's own history. Returns once that is on disk."""

    async def ask(self, use: ToolUse) -> str | None:
        """Returns None once the call's intent is on disk, or else why it must not be made.

        Mirror the reply that holds the call first. This may take days. If it raises, that is a no.
        A call that is allowed must be able to finish while others still wait: no gate opens
        while it runs, so a tool that contains other calls is not asked about itself.
        """

    async def finished(self, call: str, result: ToolResult) -> None:
        """Report on an allowed call. Hold the program's next model call until it returns."""

    async def happened(self, use: ToolUse, result: ToolResult) -> None:
        """Report a call that the program has made without asking."""

    async def call(self, name: str, arguments: Mapping[str, Any], id: str = "") -> ToolResult:
        """Make a call of one of `tools`. It has a gate of its own, so do not `ask` about it."""

    def guarded(self, command: Sequence[str]) -> list[str]:
        """The command, wrapped so that it and all that it starts end with this link or process."""

    async def launch(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> Process:
        """Start it guarded, in the harness's `cwd`, with pipes for stdin and stdout.

        `env` is added to this process's. A failed run shows the end of its stderr.
        """


class Harness(ABC):
    """A coding agent, for `Agent(name, harness=...)`. docs/own-harness.md shows how to write one.

    Args:
        cwd: The folder that it works in.
    """

    name: str = "harness"
    """Shown in place of a model's. Sessions keep each name's history apart."""
    tools: Mapping[str, Literal["read", "edit", "command"]] = {}
    """Its own, by name. Reads are safe. Any other, listed or not, is unsafe and waits at a gate."""
    limits: Sequence[str] = ()
    """The guarantees that it cannot keep, a sentence each, for its timelines."""
    takes_tools: bool = False
    """Whether it offers `link.tools` to its model."""

    def __init__(self, cwd: str | os.PathLike[str] = ".") -> None:
        if not isinstance(cwd, str | os.PathLike) or not str(cwd) or "\0" in str(cwd):
            raise InvalidInput(f"cwd= is the path of a folder, not {cwd!r}.")
        self.cwd = Path(cwd).expanduser().resolve()

    @property
    def settings(self) -> Mapping[str, Any]:
        """JSON data that is stored, so no credentials. A change makes stored answers stale."""
        return {}

    def check(self) -> None:  # noqa: B027
        """Before each start, on a thread. Raise `NotFound` saying how to get what is missing."""

    @abstractmethod
    def start(self, link: Link) -> AbstractAsyncContextManager[Send]:
        """Start the program, from `link.history` if there is any. Leaving the block stops it.

        It is started for one prompt, and may be cancelled at any moment. An exception fails the
        run, which can be resumed; the text of a `DurableAgentError` is shown as it is.
        """

    def __repr__(self) -> str:
        return f"{type(self).__name__}(cwd={str(self.cwd)!r})"
