"""Takes a value out of a sandbox as JSON and Arrow tables. Loading these runs none of its code."""

import base64
import datetime
import decimal
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from .._inputs.libraries import is_a
from . import pandas_parts
from .entries import Bytes, Malformed

_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "bytes": base64.b64decode,
    "complex": complex,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "dtype": lambda text: importlib.import_module("numpy").dtype(text),
    "Decimal": decimal.Decimal,
    "time": datetime.time.fromisoformat,
}


class NotData(Exception):
    """The message names a type that cannot leave the sandbox."""


def encode(value: Any, tables: list[Bytes]) -> object:
    """Return JSON in which a list is `[kind, ...]`. Tables are appended to `tables`."""
    kind = type(value)

    def table(made: Any) -> int:
        import pyarrow as pa

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, made.schema) as writer:
            writer.write_table(made)
        tables.append(memoryview(sink.getvalue()).cast("B"))
        return len(tables) - 1

    if value is None or kind in (bool, int, float, str):
        return value
    if _CONTAINERS.get(kind.__name__) is kind:
        return [kind.__name__, [encode(each, tables) for each in value]]
    if isinstance(value, dict):
        return ["dict", [[encode(k, tables), encode(v, tables)] for k, v in value.items()]]
    if kind.__name__ in _FROM_TEXT:
        return [kind.__name__, base64.b64encode(value).decode() if kind is bytes else str(value)]
    if kind is datetime.timedelta:
        return ["timedelta", value.days, value.seconds, value.microseconds]
    if is_a(value, "numpy.generic"):
        return ["scalar", encode(importlib.import_module("numpy").asarray(value), tables)]
    if is_a(value, "polars.DataFrame"):
        return ["polars", table(value.to_arrow())]
    if is_a(value, "polars.Series"):
        return ["polars series", table(value.to_frame().to_arrow())]
    if is_a(value, "pyarrow.Table"):
        return ["arrow", table(value)]
    import pyarrow as pa

    if is_a(value, *pandas_parts.TYPES):
        name, *parts = pandas_parts.take_apart(value)
        return ["pandas", name, encode(parts, tables)]
    if is_a(value, "numpy.dtype"):
        return ["dtype", str(value)]
    if is_a(value, "numpy.ndarray") and kind.__name__ == "ndarray":
        if value.dtype.hasobject or value.dtype.names:
            return ["objects", value.shape, encode(value.ravel().tolist(), tables)]
        column = pa.array([value.tobytes()], pa.large_binary())
        return ["array", value.shape, value.dtype.str, table(pa.table({"bytes": column}))]
    raise NotData(f"a {kind.__name__}")


def decode(data: Any, tables: Sequence[Bytes]) -> Any:
    def table(number: int) -> Any:
        import pyarrow as pa

        loaded = pa.ipc.open_stream(pa.py_buffer(tables[number])).read_all()
        loaded.validate(full=True)
        return loaded

    match data:
        case None | bool() | int() | float() | str():
            return data
        case ["dict", list(pairs)]:
            return {decode(key, tables): decode(value, tables) for key, value in pairs}
        case [str(kind), list(items)] if kind in _CONTAINERS:
            return _CONTAINERS[kind](decode(each, tables) for each in items)
        case [str(kind), str(text)] if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](text)
        case ["timedelta", int(days), int(seconds), int(microseconds)]:
            return datetime.timedelta(days, seconds, microseconds)
        case ["scalar", array]:
            return decode(array, tables)[()]
        case ["arrow", int(number)]:
            return table(number)
        case ["polars" | "polars series" as kind, int(number)]:
            frame = importlib.import_module("polars").from_arrow(table(number))
            return frame if kind == "polars" else frame.to_series()
        case ["pandas", str(name), parts]:
            return pandas_parts.put_together(name, decode(parts, tables))
        case ["objects", list(shape), items]:
            return (
                importlib.import_module("numpy")
                .fromiter(decode(items, tables), object)
                .reshape(shape)
            )
        case ["array", list(shape), str(dtype), int(number)]:
            # `frombuffer` refuses a dtype with objects, so the bytes are never taken for pointers.
            raw = bytearray(table(number)["bytes"][0].as_buffer())
            return importlib.import_module("numpy").frombuffer(raw, dtype).reshape(shape)
    raise Malformed("a value has another form than expected")
