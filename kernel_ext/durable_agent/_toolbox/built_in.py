"""What sets a ready-made tool apart from one that a notebook defines."""

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from .._tools.function import FunctionTool
from .._tools.global_names import Globals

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
        """`settings` are what its factory was given, such as a folder."""
        # An error here is nearly always the model's own mistake, which a retry would only repeat.
        super().__init__(function, retries=0, **options)
        self._settings = {f"{self.spec.name}'s {k}": v for k, v in (settings or {}).items()}

    def globals_used(self) -> Globals:
        """Our module's constants are not the user's concern, but a setting is.

        A call approved for one folder must not go to another after a restart, unasked.
        """
        return Globals(simple=dict(self._settings))
