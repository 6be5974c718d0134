"""Find the global names that a function uses. After a restart, they may not be defined yet."""

import builtins
import contextlib
import inspect
from collections.abc import Iterable
from types import FunctionType

from .._inputs.code import usage_of
from .._inputs.values import is_users_function
from .hints import underlying


def undefined_globals(callables: Iterable[object]) -> list[str]:
    """Return the global names that these functions read but that are not defined.

    Helper functions of the same module are checked too. No value is hashed.
    """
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
    """Return the values of the globals and closure variables that a function uses.

    Helper functions of the same module are followed too.
    """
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
    """Whether `value` is `wanted`, or has it as an item or attribute, as a dict or module may."""
    held: list[object] = [value, *getattr(value, "__dict__", {}).values()]
    if isinstance(value, dict | list | tuple | set):
        held += value.values() if isinstance(value, dict) else value
    return any(each is wanted for each in held)
