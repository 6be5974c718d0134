"""Which globals a tool depends on. After a restart they may be missing, or not what they were."""

import contextlib
import dis
import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from types import CodeType, FunctionType


@dataclass(frozen=True)
class Globals:
    simple: dict[str, object] = field(default_factory=dict)
    """Numbers, text, paths and tuples of those, that are read."""
    written: set[str] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)

    def __or__(self, other: "Globals") -> "Globals":
        missing = [*self.missing, *other.missing]
        return Globals(self.simple | other.simple, self.written | other.written, missing)


def globals_used(function: object) -> Globals:
    """Functions of the same module that this one names are followed too."""
    if not isinstance(function, FunctionType):
        return Globals()
    namespace = function.__globals__
    read: set[str] = set()
    written: set[str] = set()
    queue = [function.__code__]
    while queue:
        loads, stores = _names(queue.pop())
        written |= stores
        for name in loads - read:
            read.add(name)
            value = namespace.get(name)
            if isinstance(value, FunctionType):
                helper = inspect.unwrap(value)
                if getattr(helper, "__globals__", None) is namespace:
                    queue.append(helper.__code__)
    needed = sorted(read - written)
    values = {name: namespace[name] for name in needed if name in namespace}
    missing = [name for name in needed if name not in values and name not in function.__builtins__]
    simple = {name: value for name, value in values.items() if _is_simple(value)}
    return Globals(simple, written, missing)


def objects_named(function: FunctionType) -> list[object]:
    """What its globals and its closure hold, and those of the module's functions that it names."""
    found: dict[int, object] = {}
    functions = [function]
    for each in functions:
        values = [each.__globals__.get(name) for name in sorted(_names(each.__code__)[0])]
        for cell in each.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                values.append(cell.cell_contents)
        for value in values:
            is_own = isinstance(value, FunctionType) and value.__globals__ is function.__globals__
            if is_own and value not in functions:
                functions.append(value)  # type: ignore[arg-type]
            found[id(value)] = value
    return list(found.values())


def is_or_holds(value: object, wanted: object) -> bool:
    """As an item or an attribute, the way that a module or a table of functions does."""
    held: list[object] = [value, *getattr(value, "__dict__", {}).values()]
    if isinstance(value, dict | list | tuple | set):
        held += value.values() if isinstance(value, dict) else value
    return any(each is wanted for each in held)


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    instructions = list(_instructions(code))
    return (
        frozenset(i.argval for i in instructions if i.opname == "LOAD_GLOBAL"),
        frozenset(i.argval for i in instructions if i.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")),
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _is_simple(value: object) -> bool:
    if isinstance(value, tuple):
        return len(value) <= 100 and all(map(_is_simple, value))
    return value is None or isinstance(value, bool | int | float | str | PurePath)
