"""Takes pandas objects apart into arrays and plain data, and puts them together again.

Arrow alone would turn labels into text, and refuses periods, bins and columns of mixed values.
"""

from typing import Any

from .._inputs.libraries import is_a
from .entries import Malformed

_SCALARS = ("NAType", "NaTType", "Timestamp", "Timedelta", "Period", "Interval")
TYPES = tuple(
    f"pandas.{name}" for name in ("NDFrame", "Index", "ExtensionArray", "ExtensionDtype", *_SCALARS)
)


def _values(column: Any) -> Any:
    """The values of a series or an index."""
    return column.array if is_a(column.dtype, "pandas.ExtensionDtype") else column.to_numpy()


def take_apart(value: Any) -> list[Any]:
    """A name for the kind of value, and then its parts. Those may be pandas objects too."""
    import pandas as pd
    import pyarrow as pa

    match value:
        case pd.DataFrame():
            return ["frame", value.index, value.columns, [_values(c) for _, c in value.items()]]
        case pd.Series():
            return ["series", value.index, value.name, _values(value)]
        case pd.MultiIndex():
            return ["levels", [*value.levels], [*value.codes], [*value.names]]
        case pd.RangeIndex():
            return ["range", value.start, value.stop, value.step, value.name]
        case pd.Index():
            return ["index", _values(value), value.name]
        case pd.Categorical():
            return ["categories", value.codes, value.categories, value.ordered]
        case pd.arrays.PeriodArray():
            return ["periods", value.asi8, str(value.dtype)]
        case pd.arrays.IntervalArray():
            return ["intervals", value.left, value.right, value.closed]
        case pd.api.extensions.ExtensionArray():
            return ["array", pa.Table.from_pandas(pd.DataFrame({"values": value}))]
        case pd.api.extensions.ExtensionDtype():
            return ["dtype", str(value)]
    if value is pd.NA or value is pd.NaT:
        return ["missing", value is pd.NaT]
    return ["scalar", pd.Index([value])]


def put_together(kind: str, parts: list[Any]) -> Any:
    import pandas as pd

    match kind, parts:
        case "frame", [index, labels, columns]:
            series = {n: pd.Series(each, dtype=each.dtype) for n, each in enumerate(columns)}
            frame = pd.DataFrame(series, index=range(len(index)))
            return frame.set_axis(index, axis=0).set_axis(labels, axis=1)
        case "series", [index, name, values]:
            return pd.Series(values, index, values.dtype, name)
        case "levels", [levels, codes, names]:
            return pd.MultiIndex(levels, codes, names=names)
        case "range", [start, stop, step, name]:
            return pd.RangeIndex(start, stop, step, name=name)
        case "index", [values, name]:
            return pd.Index(values, values.dtype, name=name, tupleize_cols=False)
        case "categories", [codes, categories, ordered]:
            return pd.Categorical.from_codes(codes, categories, ordered)
        case "periods", [ordinals, dtype]:
            return pd.arrays.PeriodArray(ordinals, dtype=dtype)
        case "intervals", [left, right, closed]:
            return pd.arrays.IntervalArray.from_arrays(left, right, closed)
        case "array", [table]:
            return table.to_pandas()["values"].array.copy()
        case "dtype", [str(name)]:
            return pd.api.types.pandas_dtype(name)
        case "scalar", [index]:
            return index[0]
        case "missing", [is_time]:
            return pd.NaT if is_time else pd.NA
    raise Malformed("a pandas object has another form than expected")
