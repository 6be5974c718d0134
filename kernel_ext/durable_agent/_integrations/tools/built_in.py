"""The classes of the built-in tools, whose dependencies differ from those of a user's tools."""

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from ..._core.data import Json
from ..._inputs.namespace import variables
from ..._inputs.reading import Dependencies
from ..._tools import frames
from ..._tools.function import FunctionTool

P = ParamSpec("P")
R = TypeVar("R")


class BuiltIn(FunctionTool[P, R]):
    def __init__(
        self,
        function: Callable[P, R],
        *,
        settings: Mapping[str, object] | None = None,
        **options: Any,
    ) -> None:
        """`settings` are the arguments of the function that made the tool, such as a folder."""
        # An error here is nearly always the model's own mistake, which a retry would only repeat.
        super().__init__(function, retries=0, **options)
        self._settings = {f"{k}@{self.spec.name}": v for k, v in (settings or {}).items()}

    def dependencies(self, arguments: Json = None) -> Dependencies:
        """Only the settings, such as a folder, are inputs. Our own code and constants are not."""
        return Dependencies(settings=self._settings)

    def __as_input__(self) -> tuple[str, object]:
        return self.spec.name, None


class NotebookTool(BuiltIn[P, R]):
    """A tool that works on the user's variables. A run that has one depends on all data frames."""

    def dependencies(self, arguments: Json = None) -> Dependencies:
        if arguments is not None:
            return Dependencies()  # the call records each variable as it reads it
        found = sorted(name for name, value in variables().items() if frames.is_frame(value))
        return Dependencies(variables=found)
