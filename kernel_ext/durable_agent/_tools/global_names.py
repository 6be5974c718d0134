"""The globals that a function names. After a restart they may be missing."""

import builtins
import contextlib
import inspect
from collections.abc import Iterable
from types import FunctionType

from .._inputs.code import usage_of
from .._inputs.values import is_users_function
from .hints import underlying


def undefined_globals(callables: Iterable[object]) -> list[str]:
    """Functions of the same module that these name are followed too. Nothing is hashed."""
    found = (underlying(each) for each in callables if callable(each))
    functions = [*filter(is_users_function, found)]
    missing, written = set[str](), set[str]()
    for function in functions:
        usage, names = usage_of(function.__code__), function.__globals__
        written |= usage.writes
        for name in usage.reads:
            if name not in names and name not in vars(builtins):
                missing.add(name)
            elif isinstance(value := names.get(name), FunctionType):
                helper = inspect.unwrap(value)
                if getattr(helper, "__globals__", None) is names and helper not in functions:
                    functions.append(helper)
    return sorted(missing - written)


def objects_named(function: FunctionType) -> list[object]:
    """What its globals and its closure hold, and those of the module's functions that it names."""
    found: dict[int, object] = {}
    functions = [function]
    for each in functions:
        values = [each.__globals__.get(name) for name in sorted(usage_of(each.__code__).reads)]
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
