"""Random Python values, and a description of one that shows any change of value or type."""

import collections
import dataclasses
import enum
import types
import typing

import numpy as np
import pandas as pd
import pydantic
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays


class Colour(enum.Enum):
    RED = 1
    BLUE = "blue"


class Pair(typing.NamedTuple):
    left: object
    right: object


@dataclasses.dataclass
class Box:
    held: object


class Order(pydantic.BaseModel):
    held: typing.Any
    count: int = 1


class Shouting(str):
    pass


def frame(rows, index):
    columns = {
        "number": pd.array([n or None for n, _, _ in rows], dtype="Int64"),
        "share": [share for _, share, _ in rows],
        "label": pd.Categorical([text for _, _, text in rows]),
        7: [text for _, _, text in rows],
    }
    days = pd.date_range("2026-03-28", periods=len(rows), tz="Europe/Paris", name="day")
    made = pd.DataFrame(columns)
    return {"days": made.set_axis(days), "levels": made.set_index(["label", 7])}.get(index, made)


KEYS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.text(st.characters(), max_size=5),
    st.sampled_from(["$python", "$value", "list", "1", Colour.RED, Colour.BLUE, 10**30]),
    st.binary(max_size=5),
    st.dates(),
    st.uuids(),
    st.tuples(st.integers(), st.text(max_size=2)),
)
ROWS = st.lists(st.tuples(st.integers(-9, 9), st.floats(), st.text(max_size=3)), max_size=3)
LEAVES = st.one_of(
    KEYS,
    st.floats(),
    st.complex_numbers(),
    st.decimals(),
    st.fractions(),
    st.datetimes(timezones=st.none() | st.timezones()),
    st.times(),
    st.timedeltas(),
    st.builds(bytearray, st.binary(max_size=5)),
    st.builds(range, st.integers(-9, 9)),
    st.sets(st.integers(), max_size=3),
    st.frozensets(KEYS, max_size=2),
    arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0, max_side=2)),
    st.builds(np.float32, st.floats(width=32)),
    st.builds(frame, ROWS, st.sampled_from(["range", "days", "levels"])),
    st.builds(pd.Series, st.lists(st.floats(), max_size=3), name=KEYS),
    st.sampled_from([len, Shouting("a"), pydantic.SecretStr("a"), ...]),
)


def _holding(inner):
    mappings = st.dictionaries(KEYS, inner, max_size=3)
    return st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        mappings,
        st.builds(collections.OrderedDict, mappings),
        st.builds(collections.deque, st.lists(inner, max_size=2)),
        st.builds(Pair, inner, inner),
        st.builds(Box, inner),
        st.builds(Order, held=inner),
        st.builds(types.SimpleNamespace, held=inner),
    )


VALUES = st.recursive(LEAVES, _holding, max_leaves=4)


def some_values(count):
    """The same ones each time."""
    found = []

    @settings(derandomize=True, database=None, max_examples=count, phases=[Phase.generate])
    @given(VALUES)
    def collect(value):
        found.append(value)

    collect()
    return found


def describe(value):
    kind = type(value).__name__
    if isinstance(value, pd.DataFrame):
        columns = [describe(column) for _, column in value.items()]
        return f"{kind}({value.columns!r}, {columns})"
    if isinstance(value, pd.Series):
        return f"{kind}({value.name!r}, {value.dtype!r}, {value.index!r}, {describe([*value])})"
    if isinstance(value, np.ndarray):
        return f"{kind}({value.dtype.str}, {value.shape}, {value.tobytes()})"
    if isinstance(value, dict):
        return f"{kind}({describe([*value.items()])})"
    if isinstance(value, set | frozenset):
        return f"{kind}({sorted(map(describe, value))})"
    if isinstance(value, list | tuple | collections.deque):
        return f"{kind}({', '.join(map(describe, value))})"
    if isinstance(value, Box | Order | types.SimpleNamespace):
        return f"{kind}({describe(vars(value))})"
    return f"{kind}({value!r})"
