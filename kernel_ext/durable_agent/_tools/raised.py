"""A task's exception as data, and as an exception again.

A workflow always gets the rebuilt one, so that it behaves alike on the first run and on replay.
"""

import contextlib

from .._core import limits
from .._core.data import Json, encode, well_formed
from .._secrets.masking import mask
from .exact import find_class
from .typed import is_plain
from .values import to_data

LARGEST_ATTRIBUTE = 10_000


def as_data(error: BaseException) -> dict[str, Json]:
    kinds = [k for k in type(error).__mro__ if issubclass(k, Exception) and k is not Exception]
    kinds += [Exception] * (type(error) is Exception)
    found: dict[str, Json] = {"types": [[k.__module__, k.__qualname__] for k in kinds]}
    with contextlib.suppress(Exception):
        found["message"] = mask(well_formed(str(error)))[: limits.ERROR]
        # An OSError keeps its file's name out of `args`.
        args = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
        found |= {"args": to_data(args)} if _is_storable(args) else {}
        public = ((name, value) for name, value in vars(error).items() if name[0] != "_")
        found["attributes"] = {name: to_data(v) for name, v in public if _is_storable(v)}
    return found


def _is_storable(value: object) -> bool:
    if not is_plain(value):
        return False
    text = encode(to_data(value))
    return len(text) <= LARGEST_ATTRIBUTE and mask(text) == text


def rebuild(data: dict[str, Json]) -> Exception | None:
    """As the nearest of its types that is defined. Nothing is imported, and no `__init__` runs."""
    message = data.get("message", "")
    for module, name in data["types"]:
        kind = _find(module, name)
        for args in [data["args"], [message]] if "args" in data else [[message]]:
            attributes = to_data(data.get("attributes", {}))
            error = _made(kind, to_data(args), attributes) if kind else None
            if error is not None and (args == [message] or str(error) == message):
                return error
    return None


def _made(kind: type[Exception], args: list[Json], attributes: dict[str, Json]) -> Exception | None:
    base = next(k for k in kind.__mro__ if k.__module__ == "builtins")
    try:
        error: Exception = base.__new__(kind, *args)
        base.__init__(error, *args)  # type: ignore[misc]
        vars(error).update(attributes)
        str(error)  # it may need what was not stored
    except Exception:
        return None
    return error


def _find(module: str, name: str) -> type[Exception] | None:
    found = find_class(module, name)
    return found if found and issubclass(found, Exception) else None
