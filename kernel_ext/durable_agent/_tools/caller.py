"""The workflow, if any, that the calling code is in. There, calling a tool makes a step."""

import threading
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from .._core.errors import InvalidInput


class Caller(Protocol):
    def ask_for(self, tool: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
        """A handle on the step, with `result()` and `__await__`."""

    def is_busy_with(self, tool: object) -> bool:
        """Whether its own code is running now, and names this tool."""


current_caller: ContextVar[Caller | None] = ContextVar("durable_agent_caller")
"""None inside a call, where a task is a plain function."""

refuses_unsafe_calls = ContextVar("durable_agent_restoring", default=False)
"""Set while statements are run again after a restart."""

callers: set[Caller] = set()


def caller_of(tool: object, name: str) -> Caller | None:
    try:
        return current_caller.get()
    except LookupError:
        # A thread pool passes no context on, so the call would be repeated at every replay.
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
