"""What the runtime needs of a tool, wherever it comes from."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from .._core.data import Json
from .._core.settings import ToolSpec
from .._inputs.reading import Dependencies
from .context import Context
from .document import Document


class BadArguments(Exception):
    """Worded for the model, which gets it as the call's result."""


class Interrupted(Exception):
    """Nobody saw how the call ended. If it is unsafe, it may have run; if safe, it is retried."""


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def documents(self) -> tuple[type[Document], ...]:
        """Those that a call may change."""

    @property
    def is_async(self) -> bool: ...

    @property
    def needs_approval(self) -> Any:
        """A bool, or a predicate given the checked arguments."""

    @property
    def preview(self) -> Callable[[dict[str, Any]], dict[str, Json]] | None:
        """From the checked arguments, the code or the diff that its gate shows."""

    @property
    def delegate(self) -> Any:
        """The agent that takes its calls, in a child session. None for any other tool."""

    @property
    def undo(self) -> "Tool | None":
        """Takes the `result` and the `arguments` of a finished call."""

    def check(self, arguments: Mapping[str, Json]) -> dict[str, Any]:
        """Convert the arguments and fill in defaults, or raise `BadArguments`."""

    def call(
        self, arguments: Mapping[str, Json], context: Context, documents: Mapping[str, Document]
    ) -> Any:
        """The result, or an awaitable of it. `arguments` are the journal's, and are left alone."""

    def store(self, value: object) -> Json:
        """A result as the journal holds it. This never fails."""

    def dependencies(self, arguments: Json = None) -> Dependencies:
        """Of one call. With no arguments, all that its calls in a run may need."""

    def latest(self) -> "Tool":
        """Itself, or what has since been defined under its name."""
