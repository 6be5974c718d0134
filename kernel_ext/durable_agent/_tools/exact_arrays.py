"""The encoding of `exact.py` for NumPy, pandas and Polars values.

Each of these libraries is imported only when one of its values is handled.
"""

import base64
import builtins
import importlib
import io
from typing import Any, Protocol

from .._core.data import Json, shorten, well_formed
from .._core.errors import InvalidInput
from .._inputs.libraries import is_a


class ValueWriter(Protocol):
    """Writes the values inside an array or a frame, and counts them against the size limits."""

    def write(self, value: Any) -> Json: ...

    def bytes(self, data: builtins.bytes, *, may_be_text: bool = True) -> str: ...

    def count(self, values: int = 0, characters: int = 0) -> None: ...


class ValueReader(Protocol):
    def read(self, data: Json) -> Any: ...


class Unstorable(Exception):
    """A value cannot be stored. The message says why, and what to do."""


def write(value: Any, writer: ValueWriter) -> Json:
    """Encode a NumPy, pandas or Polars value.

    Returns None for any other value, and for a subclass that may have additional state.
    Also None for Polars object columns and some structured arrays. May raise `Unstorable`.
    """
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "numpy":
        return _numpy(value, writer)
    if library == "pandas":
        return _pandas(value, name, writer)
    if library != "polars" or name not in ("DataFrame", "Series"):
        return None
    frame = value.to_frame() if name == "Series" else value
    if any(kind.is_object() for kind in frame.dtypes):
        return None
    writer.count(characters=int(frame.estimated_size()) // 8)  # refuse a huge frame early
    return ["polars", name, writer.bytes(frame.rechunk().write_ipc(None).getvalue())]


def _numpy(value: Any, writer: ValueWriter) -> Json:
    numpy = importlib.import_module("numpy")
    if isinstance(value, numpy.generic):
        return ["scalar", _numpy(numpy.array(value), writer)]
    if type(value) is not numpy.ndarray:
        return None
    kind = value.dtype
    if kind.kind in "OUT":
        items = value.ravel().tolist()
        label = "T" if kind.kind == "T" else kind.str
        return ["objects", label, [*value.shape], _items(items, writer)]
    if kind.hasobject or any(kind[name].kind not in "biufcmM" for name in kind.names or ()):
        return None
    data = writer.bytes(value.tobytes(), may_be_text=kind.kind in "SV")
    layout = numpy.lib.format.dtype_to_descr(kind)
    return ["array", writer.write(layout), [*value.shape], data]


def _items(items: list[Any], writer: ValueWriter) -> list[Json]:
    """Encode a list of cells. If all are text, only their characters count toward the limits."""
    if set(map(type, items)) == {str} and well_formed(text := "\n".join(items)) == text:
        writer.count(characters=len(text))
        return items
    return [writer.write(item) for item in items]


def _pandas(value: Any, name: str, writer: ValueWriter) -> Json:
    pandas, write = importlib.import_module("pandas"), writer.write
    if value is pandas.NA or value is pandas.NaT:
        return ["pandas", "NA" if value is pandas.NA else "NaT"]
    match name:
        case "DataFrame":
            columns = [_column(column, writer) for _, column in value.items()]
            return [name, write(value.index), write(value.columns), write(value.attrs), *columns]
        case "Series":
            labels = [write(value.index), write(value.name), write(value.attrs)]
            return [name, *labels, _column(value, writer)]
        case "RangeIndex":
            return [name, write(range(value.start, value.stop, value.step)), write(value.name)]
        case "MultiIndex":
            return [name, *(write([*part]) for part in (value.levels, value.codes, value.names))]
        case "Timestamp":
            return [name, write(value.to_datetime64()), _zone(value.tz, writer)]
        case "Timedelta":
            return [name, write(value.to_timedelta64())]
        case "Period":
            return [name, value.ordinal, value.freqstr]
        case "Interval":
            return [name, write(value.left), write(value.right), value.closed]
    if is_a(value, "pandas.Index"):
        frequency = getattr(value, "freqstr", None) if name != "PeriodIndex" else None
        return ["Index", _column(value, writer), write(value.name), frequency]
    return None


def _zone(zone: Any, writer: ValueWriter) -> Json:
    return zone.zone if hasattr(zone, "zone") else writer.write(zone)  # pytz zones: by name


def _column(column: Any, writer: ValueWriter) -> Json:
    """Encode the values of a series or an index."""
    kind, values = column.dtype, column.array
    if is_a(kind, "numpy.dtype"):
        return writer.write(column.to_numpy())
    if is_a(kind, "pandas.CategoricalDtype"):
        return [
            "categories",
            writer.write(kind.categories),
            writer.write(values.codes),
            kind.ordered,
        ]
    if is_a(kind, "pandas.DatetimeTZDtype"):
        return ["moments", writer.write(values.tz_convert(None).to_numpy()), _zone(kind.tz, writer)]
    label = f"string[{kind.storage}]" if kind.name == "string" else str(kind)
    try:
        is_named = importlib.import_module("pandas").api.types.pandas_dtype(label) == kind
    except (TypeError, NotImplementedError):
        is_named = False
    if not is_named:
        raise Unstorable(f"it has a column of the type {kind!r}. Convert that with astype()")
    return ["extension", label, _items(values.tolist(), writer)]


def read(data: list[Json], reader: ValueReader) -> Any:
    match data:
        case ["polars", name, text]:
            frame = importlib.import_module("polars").read_ipc(io.BytesIO(base64.b64decode(text)))
            return frame.to_series() if name == "Series" else frame
        case ["scalar", array]:
            return reader.read(array)[()]
        case ["array", layout, shape, text]:
            numpy = importlib.import_module("numpy")
            kind = numpy.lib.format.descr_to_dtype(reader.read(layout))
            if not kind.hasobject:  # NumPy would read the bytes as object pointers
                return numpy.ndarray(shape, kind, bytearray(base64.b64decode(text)))
        case ["objects", kind, shape, items]:
            values = importlib.import_module("numpy").fromiter(map(reader.read, items), object)
            return values.astype(kind).reshape(shape)
    return _read_pandas(data, reader)


def _read_pandas(data: list[Json], reader: ValueReader) -> Any:
    pandas, read = importlib.import_module("pandas"), reader.read

    def series(column: Json, **labels: object) -> Any:
        values = read(column)
        return pandas.Series(values, dtype=values.dtype, **labels)

    match data:
        case ["pandas", "NA" | "NaT" as name]:
            return getattr(pandas, name)
        case ["DataFrame", index, names, attrs, *columns]:
            rows = read(index)
            frame = pandas.DataFrame(dict(enumerate(map(series, columns))), index=range(len(rows)))
            frame.index, frame.columns, frame.attrs = rows, read(names), read(attrs)
            return frame
        case ["Series", index, name, attrs, column]:
            found = series(column, index=read(index), name=read(name))
            found.attrs = read(attrs)
            return found
        case ["RangeIndex", rows, name]:
            return pandas.RangeIndex.from_range(read(rows), name=read(name))
        case ["MultiIndex", levels, codes, names]:
            return pandas.MultiIndex(read(levels), read(codes), names=read(names))
        case ["Index", column, name, frequency]:
            values = read(column)
            index = pandas.Index(values, dtype=values.dtype, name=read(name), tupleize_cols=False)
            return type(index)(index, freq=frequency) if frequency else index
        case ["Timestamp", moment, zone]:
            stamp = pandas.Timestamp(read(moment))
            return stamp.tz_localize("UTC").tz_convert(read(zone)) if zone else stamp
        case ["Timedelta", length]:
            return pandas.Timedelta(read(length))
        case ["Period", ordinal, frequency]:
            return pandas.Period(ordinal=ordinal, freq=frequency)
        case ["Interval", left, right, closed]:
            return pandas.Interval(read(left), read(right), closed)
        case ["categories", categories, codes, is_ordered]:
            return pandas.Categorical.from_codes(read(codes), read(categories), is_ordered)
        case ["moments", values, zone]:
            return pandas.array(read(values)).tz_localize("UTC").tz_convert(read(zone))
        case ["extension", kind, items]:
            return pandas.array([*map(read, items)], dtype=kind)
    raise InvalidInput(f"A stored result is not one that this release wrote: {shorten(str(data))}.")
