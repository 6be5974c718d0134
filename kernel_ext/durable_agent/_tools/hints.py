"""Reading a function's type hints."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any


def underlying(function: Callable[..., Any]) -> Any:
    """The plain function inside decorators, partials, methods and callable objects."""
    inner: Any = inspect.unwrap(function)
    if isinstance(inner, functools.partial):
        return underlying(inner.func)
    if inspect.isroutine(inner) or isinstance(inner, type):
        return getattr(inner, "__func__", inner)
    return underlying(type(inner).__call__)


def evaluate(annotation: Any, source: Any, scope: Mapping[str, Any]) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    names = getattr(source, "__globals__", {})
    return typing.get_type_hints(holder, names, dict(scope), include_extras=True)["hint"]


def bare(hint: Any) -> Any:
    """The type inside `Annotated[...]` and `... | None`."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return bare(inner[0])
    if origin in (typing.Union, types.UnionType) and len(inner) == 2 and type(None) in inner:
        return bare(next(kind for kind in inner if kind is not type(None)))
    return hint
