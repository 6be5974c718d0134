"""A tool that is known by its import path, until something needs its schema or policy."""

import ast
import functools
import importlib.util
import pkgutil
import sys
import threading
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from ..._api.toolkit import as_tool
from ..._core.data import Json, encode
from ..._core.settings import ToolSpec
from ..._inputs.reading import Dependencies
from ..._tools.function import FunctionTool
from ..._tools.interface import BadArguments
from ..._tools.values import explain


class LazyTool:
    """The runtime imports it, off the commit loop, before it examines a call."""

    def __init__(self, name: str, path: str) -> None:
        self.path = path
        self.spec = ToolSpec(
            name=name, description="", parameters={}, replay="never", retries=0, timeout=None
        )
        self._real: FunctionTool[..., Any] | None = None
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        """The rest of `Tool` is the real one's."""
        if self.__dict__.get("_real") is None and name in ("undo", "delegate"):
            return None
        return getattr(self.__dict__.get("_real"), name)

    def __repr__(self) -> str:
        return f"<tool {self.spec.name}: {self.path}>"

    @property
    def pending_import(self) -> Callable[[], object] | None:
        return None if self._real else self.load

    def load(self) -> ToolSpec:
        name = self.spec.name
        with self._lock:
            if self._real is None:
                try:
                    real = as_tool(pkgutil.resolve_name(self.path), name)
                except BaseException as error:
                    raise BadArguments(
                        f"{name} cannot be imported from {self.path}, and was not called. "
                        f"{explain(error)}"
                    ) from None
                self.spec = real.spec.model_copy(update={"name": name})
                self._real = real
        return self.spec

    check_runs_code = True

    def check(self, arguments: Mapping[str, Json]) -> dict[str, Any]:
        # Only a person's edit at a gate comes here unimported. It is checked before it starts.
        if self._real is None:
            return dict(arguments)
        try:
            return self._real.check(arguments)
        except BadArguments as error:
            raise BadArguments(f"{error} Its schema: {encode(self.spec.parameters)}") from None

    def dependencies(self, arguments: Json = None) -> Dependencies:
        """A run does not wait for its globals, since those come back with its import."""
        return Dependencies() if arguments is None else self._imported().dependencies(arguments)

    def _imported(self) -> FunctionTool[..., Any]:
        self.load()
        assert self._real is not None
        return self._real

    def latest(self) -> "LazyTool":
        return self

    @functools.cached_property
    def summary(self) -> str:
        """The first paragraph of its docstring, read from the source without running it."""
        module, _, attribute = self.path.partition(":")
        try:
            text = _docstring(module, attribute.split(".")[-1])
        except (ImportError, OSError, SyntaxError, ValueError):
            text = ""
        return " ".join(text.partition("\n\n")[0].split())


def _docstring(module: str, name: str, hops: int = 3) -> str:
    spec = _find(module)
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        return ""
    source = Path(spec.origin)
    defined, imported = _read(source, source.stat().st_mtime_ns)
    if name in defined or name not in imported or not hops:
        return defined.get(name, "")
    home, there = imported[name]
    return _docstring(importlib.util.resolve_name(home, spec.parent), there, hops - 1)


def _find(module: str) -> ModuleSpec | None:
    """`find_spec` alone would import the packages above it."""
    parent, _, own = module.rpartition(".")
    if module in sys.modules or not parent:
        return importlib.util.find_spec(module)
    above = _find(parent)
    places = above and above.submodule_search_locations
    # Under its full name, a namespace package would look for its parent among the imported.
    found = PathFinder.find_spec(own, list(places)) if places else None
    if found:
        found.name = module
    return found


@functools.lru_cache(maxsize=64)
def _read(source: Path, version: int) -> tuple[dict[str, str], dict[str, tuple[str, str]]]:
    """Docstrings, and where imported names come from."""
    defined, imported = dict[str, str](), dict[str, tuple[str, str]]()
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            defined.setdefault(node.name, ast.get_docstring(node) or "")
        elif isinstance(node, ast.ImportFrom):
            home = "." * node.level + (node.module or "")
            imported |= {alias.asname or alias.name: (home, alias.name) for alias in node.names}
    return defined, imported
