"""What an agent was given as `tools=`, and the tools that this comes to now."""

from collections.abc import Iterable
from typing import Any

from .._core.errors import InvalidInput
from .._tools.function import FunctionTool
from .._tools.interface import Tool
from .._tools.task import Task
from . import host
from .launcher import Launcher


class Toolkit:
    def __init__(self, agent: str, given: Iterable[Any]) -> None:
        self.given = tuple(map(_as_tool, given))
        names = [tool.spec.name for tool in self.given]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InvalidInput(
                f"The agent {agent!r} has two tools named {twice!r}. "
                "Remove one, or rename it with @tool(name=...)."
            )

    def current(self) -> tuple[list[Tool], str]:
        """With what they add to the instructions. The commit loop asks, so this must be quick."""
        interactive = host.current().interactive
        return [tool.latest() if interactive else tool for tool in self.given], ""


def _as_tool(given: Any) -> Tool:
    if isinstance(given, Launcher) and given._kind == "agent":
        raise InvalidInput(f"To give {given.name!r} tasks, put its .as_tool() in tools=.")
    if isinstance(given, Launcher):
        raise InvalidInput(f"A workflow is no tool. Write a tool that calls {given.name}.run().")
    # A task is gated only when asked, which is no default for calls that a model makes up.
    if isinstance(given, Task):
        return given.as_tool()
    return given if isinstance(given, FunctionTool) else FunctionTool(given)
