"""Serialises variables. The host does this too, but only a sandbox ever loads the result.

Stored pickles refer to this module's functions by name, so those must never move.
"""

import contextlib
import functools
import importlib
import io
import pickle
import reprlib
import sys
from collections.abc import Collection, Sequence
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from .._inputs.libraries import is_a
from .entries import Bytes

SMALLEST_PART = 4096
"""A smaller buffer stays inside the pickle. A larger one is a part of its own, uncopied."""
_GLOBAL_GENERATORS = (("random", "_inst"), ("numpy.random.mtrand", "_rand"))
_OF_A_FUNCTION = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__annotations__"),
)

submodules: set[str] = set()
"""The dotted names that a sandbox's code has imported. `import a.b` binds only `a`."""


class Pickled(NamedTuple):
    parts: list[memoryview]
    """The pickle, and then its large buffers."""
    pickler: Any

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))


def dump(value: object, namespace: dict[str, Any] | None = None) -> Pickled:
    """Functions whose globals are `namespace` are loaded with the namespace as it is then."""
    file, buffers = io.BytesIO(), list[memoryview]()

    def keep_inside(buffer: pickle.PickleBuffer) -> bool:
        if len(raw := buffer.raw()) >= SMALLEST_PART:
            buffers.append(raw)
        return len(raw) < SMALLEST_PART

    pickler = _Pickler(file, protocol=5, buffer_callback=keep_inside)
    pickler.namespace, pickler.root = namespace, value
    pickler.dump(value)
    return Pickled([memoryview(file.getvalue()), *buffers], pickler)


def load(parts: Sequence[Bytes]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    namespace: dict[str, Any] | None
    root: object

    def reducer_override(self, each: Any) -> Any:
        kind = type(each)
        if kind is FunctionType and each.__globals__ is self.namespace:
            state = {name: getattr(each, name) for name in _OF_A_FUNCTION}
            made_from = sys.implementation.cache_tag, each.__code__, each.__closure__
            return _function, made_from, state, None, None, _set_attributes
        if each is not self.root and is_a(each, "pandas.NDFrame"):
            # Frames share arrays until one is written to. A pickle loses pandas' record of that.
            return load, ([*map(pickle.PickleBuffer, dump(each, self.namespace).parts)],)
        if is_a(each, "functools._lru_cache_wrapper") and each.__module__ == "__main__":
            return _cached, (each.__wrapped__, each.cache_parameters())
        for module, name in _GLOBAL_GENERATORS:  # as after `from random import shuffle`
            if each is getattr(sys.modules.get(module), name, self):
                return getattr, (sys.modules[module], name)
        if kind is CellType:  # by identity, so that closures still share it
            with contextlib.suppress(ValueError):
                state = {"cell_contents": each.cell_contents}
                return _cell, (), state, None, None, _set_attributes
        if issubclass(kind, ModuleType) and sys.modules.get(module := each.__name__) is each:
            return _module, (module, sorted(x for x in submodules if x.startswith(f"{module}.")))
        # These would come back as copies in memory, which no longer change their file.
        if issubclass(kind, io.TextIOWrapper) or is_a(each, "numpy.memmap"):
            raise pickle.PicklingError("it is an open file")
        if is_a(each, "matplotlib.CallbackRegistry"):
            # Pickling advances this counter, so a figure would seem to change in every call.
            state = each.__getstate__() | {"_cid_gen": max(each._pickled_cids, default=0) + 10_000}  # noqa: SLF001
            return kind, (), state
        return super().reducer_override(each)


def _function(python: str, code: Any, closure: tuple[CellType, ...] | None) -> FunctionType:
    if python != sys.implementation.cache_tag:
        raise pickle.UnpicklingError(f"it was compiled by {python}")
    return FunctionType(code, vars(sys.modules["__main__"]), closure=closure)


def _cached(function: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _cell() -> CellType:
    return CellType()


def _set_attributes(target: object, state: dict[str, object]) -> None:
    for name, value in state.items():
        setattr(target, name, value)


def _module(name: str, below: Collection[str]) -> ModuleType:
    submodules.update(below)
    for each in below:
        importlib.import_module(each)
    return importlib.import_module(name)


def describe(value: Any) -> str:
    """A few words about a value, which are the same in every process."""
    kind = type(value).__name__
    if is_a(value, "pandas.NDFrame", "polars.DataFrame", "polars.Series", "numpy.ndarray"):
        return f"{kind} of {' × '.join(f'{length:,}' for length in value.shape) or 1}"
    if is_a(value, "numpy.number", "numpy.bool", "numpy.bool_"):
        return str(value)
    if type(value) in (int, float, bool, str, type(None), list, tuple, dict, set):
        with contextlib.suppress(Exception):
            if len(text := reprlib.repr(value)) <= 100 and " at 0x" not in text:
                return text
        return f"{kind} of {len(value):,}" if hasattr(value, "__len__") else kind
    return "class" if isinstance(value, type) else kind
