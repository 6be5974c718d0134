"""Hashes arrays and data frames by content, regardless of construction or memory layout."""

import sys
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_128

from .libraries import is_a

CHUNK = 1 << 18
"""How many numbers are copied at a time."""


def parts_of(value: Any) -> list[object] | None:
    """Simpler values that together describe all the content of an array or a table.

    None for any other value, and for a plain NumPy array of numbers.
    """
    if is_a(value, "pandas.DataFrame"):
        return ["frame", value.columns, value.index, *(_column(c) for _, c in value.items())]
    if is_a(value, "pandas.Series"):
        return ["series", value.name, value.index, _column(value)]
    if is_a(value, "pandas.Index"):
        levels = map(value.get_level_values, range(value.nlevels))
        return ["index", list(value.names), *map(_column, levels)]
    if is_a(value, "polars.DataFrame"):
        return ["frame", *value.get_columns()]
    if is_a(value, "polars.Series"):
        is_plain = value.dtype.is_numeric() and not (value.null_count() or value.dtype.is_decimal())
        return [value.name, str(value.dtype), value.to_numpy() if is_plain else value.to_list()]
    if is_a(value, "pyarrow.Table", "pyarrow.RecordBatch"):
        return ["frame", value.column_names, *value.columns]
    if is_a(value, "pyarrow.Array", "pyarrow.ChunkedArray"):
        return [str(value.type), value.to_pylist()]
    if is_a(value, "numpy.MaskedArray"):
        return ["masked", value.data, value.mask]
    if is_a(value, "torch.Tensor"):
        return ["tensor", value.numpy(force=True)]
    if is_a(value, "numpy.ndarray") and value.dtype.names:
        return ["records", *([name, value[name]] for name in value.dtype.names)]
    if is_a(value, "numpy.ndarray") and value.dtype.kind in "OTU":
        return ["objects", value.shape, value.ravel().tolist()]
    return None


def _column(column: Any) -> object:
    dtype = column.dtype
    if is_a(dtype, "numpy.dtype") and dtype.kind != "O":
        return column.to_numpy()
    if is_a(dtype, "pandas.CategoricalDtype"):
        return ["categories", dtype.ordered, dtype.categories, column.array.codes]
    if is_a(dtype, "pandas.DatetimeTZDtype"):
        return [str(dtype), column.array.asi8]
    # Different versions of pandas store the same text as objects or as strings.
    is_text = is_a(dtype, "numpy.dtype", "pandas.StringDtype")
    return [None if is_text else str(dtype), column.tolist()]


def digest_of_numbers(array: Any) -> str:
    hashed = xxh3_128(f"{array.dtype.newbyteorder('<').str}{array.shape}".encode())
    for chunk in _chunks(array):
        hashed.update(chunk.view("u1"))
    return hashed.hexdigest()


def _chunks(array: Any) -> Iterator[Any]:
    numpy = sys.modules["numpy"]
    flat = numpy.asarray(array).reshape(-1)
    for start in range(0, flat.size, CHUNK):
        chunk = numpy.ascontiguousarray(flat[start : start + CHUNK], flat.dtype.newbyteorder("<"))
        # A NaN's bits depend on the operation and the processor that produced it.
        if chunk.dtype.kind == "f" and (missing := numpy.isnan(chunk)).any():
            chunk = numpy.where(missing, chunk.dtype.type("nan"), chunk)
        yield chunk
