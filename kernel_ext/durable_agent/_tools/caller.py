"""Tracks which workflow, if any, is running the current code.

Inside a workflow, calling a tool or a task creates a step instead of calling the function.
"""

import threading
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from .._core.errors import InvalidInput


class Caller(Protocol):
    """The part of a running workflow that tools and tasks use."""

    def ask_for(self, tool: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
        """Request a step for this call. Return a handle that has `result()` and `__await__`."""

    def is_busy_with(self, tool: object) -> bool:
        """Whether the workflow's function is running now and refers to this tool."""


current_caller: ContextVar[Caller | None] = ContextVar("durable_agent_caller")
"""The running workflow. None inside a tool or a task, where tasks act as plain functions."""

refuses_unsafe_calls = ContextVar("durable_agent_restoring", default=False)
"""True while a notebook's statements are being run again after a restart."""

callers: set[Caller] = set()


def caller_of(tool: object, name: str) -> Caller | None:
    try:
        return current_caller.get()
    except LookupError:
        # A pool's thread inherits no context, so its call would be repeated at every replay.
        if threading.current_thread() is not threading.main_thread() and any(
            caller.is_busy_with(tool) for caller in callers.copy()
        ):
            raise from_another_thread(name) from None
        return None


def from_another_thread(name: str) -> InvalidInput:
    return InvalidInput(
        f"{name} was called from a thread that a workflow started, where it cannot be journalled. "
        "It did not run. To make calls side by side, start() each, and then wait for them."
    )
