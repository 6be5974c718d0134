"""A wrapper around a harness that records its communication with the runtime."""

import contextlib
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, cast

from ..._core.errors import JournalError
from ..._integrations.models.harness import Harness, Link, Send, ToolUse


class Watched(Harness):
    def __init__(self, inner: Harness) -> None:
        super().__init__(inner.cwd)
        self.name, self.tools, self.limits = inner.name, inner.tools, inner.limits
        self._inner = inner
        self.asked: list[tuple[ToolUse, str]] = []
        """Each call that the harness asked to make, with all the history it had mirrored by then.
        """
        self.mirrored_by_answer = ""
        self.running = 0
        self.has_guarded = self.is_cut_off = False

    @property
    def settings(self) -> Mapping[str, Any]:
        return self._inner.settings

    def check(self) -> None:
        self._inner.check()

    @contextlib.asynccontextmanager
    async def start(self, link: Link) -> AsyncIterator[Send]:
        tap = _Tap(link, self)

        async def noting(prompt: str) -> str:
            answer = await send(prompt)
            self.mirrored_by_answer = tap.mirrored
            return answer

        self.running += 1
        try:
            async with self._inner.start(cast(Link, tap)) as send:
                yield noting
        finally:
            self.running -= 1


class _Tap:
    def __init__(self, link: Link, notes: Watched) -> None:
        self._link, self._notes, self._parts = link, notes, dict[str, str]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link, name)

    @property
    def mirrored(self) -> str:
        return "".join(self._parts.values())

    async def mirror(self, name: str, text: str, *, replace: bool = False) -> None:
        await self._link.mirror(name, text, replace=replace)
        self._parts[name] = text if replace else self._parts.get(name, "") + text

    async def ask(self, use: ToolUse) -> str | None:
        self._notes.asked.append((use, self.mirrored))
        if self._notes.is_cut_off:
            raise JournalError("check_harness has cut this link.")
        return await self._link.ask(use)

    def guarded(self, command: Sequence[str]) -> list[str]:
        self._notes.has_guarded = True
        return self._link.guarded(command)

    async def launch(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> Process:
        self._notes.has_guarded = True
        return await self._link.launch(command, env)
