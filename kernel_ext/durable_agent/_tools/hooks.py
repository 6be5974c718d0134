"""Hooks as users write them."""

import functools
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from .._core.errors import DurableAgentError, InvalidInput, listing
from .._core.events import Point

F = TypeVar("F", bound=Callable[..., Any])

POINTS: tuple[Point, ...] = typing.get_args(Point)

Hooks = dict[str, list[Callable[["HookEvent"], Any]]]


class Block(DurableAgentError):
    """Raise this in a hook, with the reason, to stop what was about to happen."""


@dataclass(frozen=True, kw_only=True)
class HookEvent:
    """What a hook is given. A field that does not apply to its point is None."""

    point: str
    agent: str
    session: str
    """Its name."""
    prompt: Any = None
    """The run's text, or a workflow's arguments."""
    step: int | None = None
    name: str | None = None
    """The tool's or the model's."""
    code: str | None = None
    """At a gate, what `approve` takes."""
    arguments: dict[str, Any] | None = None
    messages: list[dict[str, Any]] | None = None
    output: Any = None
    status: str | None = None
    reason: str | None = None
    """Why a gate has opened, or a call or a run has not succeeded."""


def hook(*points: str) -> Callable[[F], F]:
    """Mark a function for `hooks=`, to be called at these points with a `HookEvent`."""
    if unknown := [point for point in points or [""] if point not in POINTS]:
        raise InvalidInput(
            f'Name a point, as in @hook("before_tool"), and not {unknown[0]!r}. '
            f"The points are: {listing(POINTS, 9)}."
        )

    def mark(function: F) -> F:
        # A copy, since the same function may serve another agent at other points.
        marked: Any = functools.update_wrapper(lambda *args: function(*args), function)
        marked.__hook_points__ = (*getattr(function, "__hook_points__", ()), *points)
        return typing.cast(F, marked)

    return mark


def gather(given: Iterable[Any]) -> Hooks:
    """From marked functions, functions named for a point, and objects with such methods."""
    if isinstance(given, str | dict) or not isinstance(given, Iterable):
        raise InvalidInput(f"hooks= is a list, not {given!r}.")
    hooks: Hooks = {}
    for each in given:
        if isinstance(each, type):
            raise InvalidInput(f"hooks= takes an instance of {each.__name__}, not the class.")
        points = getattr(each, "__hook_points__", None) or [getattr(each, "__name__", None)]
        found = {point: each for point in points if point in POINTS and callable(each)}
        found = found or {p: getattr(each, p) for p in POINTS if callable(getattr(each, p, None))}
        if not found:
            raise InvalidInput(
                f"{each!r} is no hook. Mark it with @hook(point), or give it a method named for "
                f"one of the points: {listing(POINTS, 9)}."
            )
        for point, function in found.items():
            hooks.setdefault(point, []).append(function)
    return hooks
