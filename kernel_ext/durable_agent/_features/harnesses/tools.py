"""Proxies for a harness's own tools. Calling a proxy lets the program make the real call."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..._core.data import Json
from ..._core.errors import FatalError
from ..._core.settings import ToolSpec
from ..._inputs.reading import Dependencies
from ..._integrations.models.harness import Harness
from ..._runtime.engine import Engine
from ..._secrets.known import is_env_file
from ..._tools.context import Context
from ..._tools.document import Document
from ..._tools.values import to_data
from ..calls.attempt import current_call
from .harness_steps import OTHER, UNASKED
from .runs import Harnesses

_PATH = re.compile(r"(?i)path|file|dir|folder|glob|include")
_PATH_OR_PATTERN = re.compile(rf"{_PATH.pattern}|pattern")
"""Matches the names of the arguments that say which files a tool reads."""


class ToolError(FatalError):
    pass


@dataclass(frozen=True, eq=False)
class HarnessTool:
    spec: ToolSpec
    folder: Path
    workspace: Any = None
    documents: tuple[type[Document], ...] = ()
    is_async = True
    preview = delegate = undo = None

    @property
    def needs_approval(self) -> bool | Callable[[dict[str, Any]], bool]:
        if self.spec.name == UNASKED:
            return False  # the call has already been made
        return self.spec.replay != "safe" or self._reads_what_may_be_private

    def _reads_what_may_be_private(self, arguments: dict[str, Any]) -> bool:
        is_search = "grep" in self.spec.name.lower() or self.spec.name == "search"
        for path in _paths_in(arguments, _PATH if is_search else _PATH_OR_PATTERN):
            found = (self.folder / Path(path.removeprefix("@")).expanduser()).resolve()
            names = {found.name, Path(path).name.replace("*", "")}
            if not found.is_relative_to(self.folder) or any(map(is_env_file, names)):
                return True
        return False

    def check(self, arguments: Mapping[str, Json]) -> dict[str, Any]:
        return dict(arguments)

    async def call(
        self, arguments: Mapping[str, Json], context: Context, documents: Mapping[str, Document]
    ) -> str:
        attempt = current_call()
        assert attempt is not None
        result = await attempt.engine.feature(Harnesses).make(attempt.session, attempt.step)
        if result.is_error:
            raise ToolError(result.text)
        return result.text

    def store(self, value: object) -> Json:
        return to_data(value)

    def dependencies(self, arguments: Json = None) -> Dependencies:
        found: Dependencies = self.workspace.dependencies() if self.workspace else Dependencies()
        return found

    def for_session(self, engine: Engine, session: str) -> "HarnessTool":
        """With a sandbox, the folder that may be read unasked is the session's own."""
        if self.workspace is None:
            return self
        from ..sandboxes.harness_folders import folder_of

        return _in_folder(self, folder_of(engine, session))

    def latest(self) -> "HarnessTool":
        return self


@functools.lru_cache(maxsize=4096)
def _in_folder(tool: HarnessTool, folder: Path) -> HarnessTool:
    """The same object each time, because a call is checked again when its tool changes."""
    return replace(tool, folder=folder)


def _paths_in(value: Json, names: re.Pattern[str], name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _paths_in(inner, names, key)
    elif isinstance(value, list):
        for inner in value:
            yield from _paths_in(inner, names, name)
    elif isinstance(value, str) and names.search(name):
        yield value


def tools_of(harness: Harness) -> list[HarnessTool]:
    kinds = {**harness.tools, OTHER: "command", UNASKED: "read"}
    return [
        HarnessTool(
            ToolSpec(
                name=name,
                description="",
                parameters={"type": "object"},
                replay="safe" if kind == "read" else "never",
                retries=0,
                timeout=None,
            ),
            harness.cwd,
            harness.__workspace__,
        )
        for name, kind in kinds.items()
    ]
