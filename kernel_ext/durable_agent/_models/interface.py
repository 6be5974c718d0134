"""What the runtime needs of a model."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from .._core.data import encode
from .._core.events import Usage
from .._core.messages import Messages, Reply
from .._core.retries import Trouble
from .._core.settings import AgentSpec, ModelSpec
from .._threads import on_daemon_thread

Completion: TypeAlias = tuple[Reply, Usage | None]


@dataclass(frozen=True)
class Request:
    """All of it is in the journal, so a request can be rebuilt without being stored."""

    agent: AgentSpec
    messages: Messages
    purpose: Literal["turn", "summary"] = "turn"
    system_override: str | None = None
    """Set when a hook has rewritten the system prompt."""

    @property
    def system(self) -> str:
        if self.system_override is not None:
            return self.system_override
        parts = [self.agent.instructions]
        if self.agent.output_schema is not None:
            parts.append(
                "Give your final answer as JSON alone, with no other text. "
                f"It must fit this JSON schema: {encode(self.agent.output_schema)}"
            )
        return "\n\n".join(filter(None, parts))


class ModelError(Exception):
    """One attempt failed. `trouble` decides whether there is another."""

    def __init__(
        self,
        message: str,
        trouble: Trouble,
        *,
        retry_after: float | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.trouble, self.retry_after, self.usage = trouble, retry_after, usage


@runtime_checkable
class Model(Protocol):
    @property
    def spec(self) -> ModelSpec: ...

    def complete(
        self, request: Request, on_text: Callable[[str], None]
    ) -> Completion | Awaitable[Completion]:
        """Make exactly one attempt, so that every attempt is in the journal.

        `on_text` gets each piece of text as it arrives, and "" for any other sign of life.
        An `async def` runs on the runtime's event loop, and must not block it. A plain one gets
        a thread.
        """


async def complete(model: Model, request: Request, on_text: Callable[[str], None]) -> Completion:
    """For a model that wraps another, of either kind."""
    begin = functools.partial(model.complete, request, on_text)
    is_async = inspect.iscoroutinefunction(model.complete)
    completion = begin() if is_async else await on_daemon_thread(begin)
    return await completion if inspect.isawaitable(completion) else completion
