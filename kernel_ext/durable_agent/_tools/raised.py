"""Convert a task's exception to JSON data, and rebuild an exception from that data.

A workflow always gets the rebuilt exception, so that it behaves the same on the first run and on
every replay.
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
    if type(error) is Exception:
        kinds.append(Exception)
    found: dict[str, Json] = {"types": [[k.__module__, k.__qualname__] for k in kinds]}
    with contextlib.suppress(Exception):
        found["message"] = mask(well_formed(str(error)))[: limits.ERROR]
        # The `args` of an OSError omit the file name, but `__reduce__` includes it.
        args = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
        if _is_storable(args):
            found["args"] = to_data(args)
        public = ((name, value) for name, value in vars(error).items() if name[0] != "_")
        found["attributes"] = {name: to_data(v) for name, v in public if _is_storable(v)}
    return found


def _is_storable(value: object) -> bool:
    if not is_plain(value):
        return False
    text = encode(to_data(value))
    return len(text) <= LARGEST_ATTRIBUTE and mask(text) == text


def rebuild(data: dict[str, Json]) -> Exception | None:
    """Rebuild an exception as the most specific of its stored types that is defined.

    No module is imported, and no `__init__` of the user's runs.
    """
    message = data.get("message", "")
    for module, name in data["types"]:
        kind = _find(module, name)
        candidates = [data["args"], [message]] if "args" in data else [[message]]
        for args in candidates:
            attributes = to_data(data.get("attributes", {}))
            error = _construct(kind, to_data(args), attributes) if kind else None
            if error is not None and (args == [message] or str(error) == message):
                return error
    return None


def _construct(
    kind: type[Exception], args: list[Json], attributes: dict[str, Json]
) -> Exception | None:
    base = next(k for k in kind.__mro__ if k.__module__ == "builtins")
    try:
        error: Exception = base.__new__(kind, *args)
        base.__init__(error, *args)  # type: ignore[misc]
        vars(error).update(attributes)
        str(error)  # fails if `__str__` needs an attribute that was not stored
    except Exception:
        return None
    return error


def _find(module: str, name: str) -> type[Exception] | None:
    found = find_class(module, name)
    return found if found and issubclass(found, Exception) else None
