"""Chooses the set-up cells: the cells that build agents, and all cells that those depend on.

This is for a process with no record of the notebook's kernel, such as a worker.
"""

import ast
import builtins
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .names import ANY_NAME, ANY_VARIABLE, Names, follow_calls, names_of
from .syntax import imported, statements

TAG = "durable-setup"

ALWAYS_USED = re.compile(r"\$(PWD|PYTHONPATH|(AZURE_)?OPENAI_.*|DURABLE_AGENT_.*|(?i:.*_proxy))")
"""Environment variables that matter to an agent although no cell reads them."""


@dataclass(frozen=True)
class CodeCell:
    id: str
    source: str
    chosen: bool | None = None
    """Whether the user has marked it as a set-up cell. None if the user has not decided."""
    in_use: bool = True
    """The cell has run, or is tagged. Other cells are drafts, chosen only as a last resort."""
    built_agent: bool = False
    """The cell built an agent when it ran. Its text may not show that, if a function did it."""
    variables: frozenset[str] = frozenset()
    """The environment variables that the cell set when it ran."""
    ran_at: float = 0


def imports_of(cells: Sequence[CodeCell]) -> dict[str, str]:
    return {
        name: meaning
        for cell in cells
        for statement in statements(cell.source) or ()
        for node in ast.walk(statement)
        for name, meaning in imported(node).items()
    }


def set_up_cells(cells: Sequence[CodeCell]) -> list[CodeCell]:
    """Return the set-up cells, in the notebook's order."""
    chosen = _Search(cells).run()
    return [cell for index, cell in enumerate(cells) if index in chosen]


class _Search:
    def __init__(self, cells: Sequence[CodeCell]) -> None:
        self.cells, imports = cells, imports_of(cells)
        self.parts: list[list[Names]] = []
        for cell in cells:
            body = statements(cell.source) or ()
            parts = [names_of(part, imports, displayed=part is body[-1]) for part in body]
            self.parts.append([*parts, Names(changes={f"${key}" for key in cell.variables})])
        follow_calls([part for parts in self.parts for part in parts])
        self.chosen: set[int] = set()
        self._asked: set[tuple[str, int | None]] = set()
        self._queue: list[tuple[str, int | None]] = []

    def run(self) -> set[int]:
        everywhere = range(len(self.cells))
        builders = [
            i
            for i in everywhere
            if self.cells[i].built_agent or any(part.builds_agent for part in self.parts[i])
        ]
        loaders = [i for i in everywhere if any(part.loads_us for part in self.parts[i])]
        for index in self._in_use(builders):
            evident = [part for part in self.parts[index] if part.builds_agent]
            for part in evident or self.parts[index]:
                self._use(part, index)
                self._queue += [(name, None) for name in part.binds - part.imports.keys()]
        for index in [*self._in_use(loaders), *(i for i in everywhere if self.cells[i].chosen)]:
            self._choose(index)
        if builders:
            services = [part for parts in self.parts for part in parts if part.is_service]
            self._queue += [(name, None) for part in services for name in sorted(part.binds)]
            changed = {name for parts in self.parts for part in parts for name in part.changes}
            used = {"$OPENAI_API_KEY", *filter(ALWAYS_USED.fullmatch, changed)}
            self._queue += [(name, None) for name in sorted(used)]
        while self._queue:
            wanted = self._queue.pop(0)
            if wanted not in self._asked:
                self._asked.add(wanted)
                self._provide(*wanted)
        return self.chosen

    def _in_use(self, indexes: list[int]) -> list[int]:
        allowed = [index for index in indexes if self.cells[index].chosen is not False]
        return [index for index in allowed if self.cells[index].in_use] or allowed

    def _choose(self, index: int) -> None:
        """Add a cell to the set-up. The whole cell will run, so queue every name that it reads."""
        if index in self.chosen or self.cells[index].chosen is False:
            return
        self.chosen.add(index)
        bound: set[str] = set()
        for part in self.parts[index]:
            self._queue += [(name, index) for name in sorted(part.reads - bound)]
            for earlier in self.parts[index]:
                if earlier.binds & part.reads & bound:
                    self._use(earlier, index)
            bound |= part.binds

    def _use(self, part: Names, index: int) -> None:
        """Choose a statement's cell, and queue the names that its functions read when called."""
        self._choose(index)
        if part.when_called and index in self.chosen:
            self._queue += [(name, None) for name in sorted(part.when_called.reads)]

    def _provide(self, name: str, reader: int | None) -> None:
        """Choose the cells that give `name` its value.

        `reader` is the index of the cell that reads the name, or None if a tool reads it.
        """
        binders = self._in_use([i for i, _ in enumerate(self.cells) if self._binding(i, name)])
        first, last = 0, len(self.cells)
        if not binders and name.isidentifier() and not hasattr(builtins, name):
            binders = self._in_use([i for i in range(last) if self._binding(i, ANY_NAME)])
        elif binders and all(name in p.imports for i in binders for p in self._binding(i, name)):
            # Many cells import the same module, and one is enough.
            usable = [i for i in binders if reader is None or i <= reader] or binders
            binders = [next((i for i in usable if i in self.chosen), usable[0])]
        elif reader is not None and (before := [i for i in binders if i < reader]):
            first, last = before[-1], min((i for i in binders if i >= reader), default=last)
            binders = [first]
        elif len(binders) > 1:
            # Cells are not always run in order. The tools saw the value that was given last.
            latest = max(binders, key=lambda index: (self.cells[index].ran_at, index))
            last = min((i for i in binders if i > latest), default=last)
            binders = [i for i in binders if i <= latest]
        for index in binders:
            self._choose(index)
            for part in self._binding(index, name):
                self._use(part, index)
        for index in range(first, last):
            for part in self.parts[index]:
                if self.cells[index].in_use and touches(part.changes, name):
                    self._use(part, index)

    def _binding(self, index: int, name: str) -> list[Names]:
        return [part for part in self.parts[index] if name in part.binds]


def touches(changes: set[str], name: str) -> bool:
    if name == ANY_VARIABLE:
        return any(change.startswith("$") for change in changes)
    return name in changes or (name.startswith("$") and ANY_VARIABLE in changes)
