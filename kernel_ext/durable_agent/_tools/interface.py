"""`Tool`: the interface that the runtime needs from every kind of tool."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from .._core.data import Json
from .._core.settings import ToolSpec
from .._inputs.reading import Dependencies
from .context import Context
from .document import Document


class BadArguments(Exception):
    """A call's arguments are invalid. The model receives the message as the call's result."""


class Interrupted(Exception):
    """The outcome of a call is unknown. An unsafe call may have run. A safe call is retried."""


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def documents(self) -> tuple[type[Document], ...]:
        """The types of the documents that a call may change."""

    @property
    def is_async(self) -> bool: ...

    @property
    def needs_approval(self) -> Any:
        """A bool, or a predicate that takes the checked arguments."""

    @property
    def preview(self) -> Callable[[dict[str, Any]], dict[str, Json]] | None:
        """A function from the checked arguments to the code or diff that the gate shows."""

    @property
    def delegate(self) -> Any:
        """For a subagent, the agent that handles the calls in a child session. Otherwise None."""

    @property
    def undo(self) -> "Tool | None":
        """The tool that reverses a finished call, given that call's `result` and `arguments`."""

    def check(self, arguments: Mapping[str, Json]) -> dict[str, Any]:
        """Convert the arguments and fill in defaults, or raise `BadArguments`."""

    def call(
        self, arguments: Mapping[str, Json], context: Context, documents: Mapping[str, Document]
    ) -> Any:
        """Return the result, or an awaitable. Never modify `arguments`: the journal owns them."""

    def store(self, value: object) -> Json:
        """Convert a result to the data that the journal stores. This never fails."""

    def dependencies(self, arguments: Json = None) -> Dependencies:
        """What a call with these arguments depends on, or with None, what any call may need."""

    def latest(self) -> "Tool":
        """Return the newest definition under this tool's name, which may be this tool."""
