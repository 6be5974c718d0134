"""An agent as another agent's tool."""

import re
from typing import TYPE_CHECKING, Any

from .._core.data import Json, shorten
from .._inputs.reading import Dependencies
from .._runtime.agents import registry
from .._tools.function import FunctionTool, Policy

if TYPE_CHECKING:
    from .agent import Agent


class Subagent(FunctionTool[..., Any]):
    """The runtime gives it a child session, and never calls it. Called by hand, it is `run()`."""

    def __init__(
        self, agent: "Agent", name: str | None, description: str | None, needs_approval: Policy
    ) -> None:
        def ask(prompt: str) -> Any:
            """Hand over a task.

            Args:
                prompt: The whole task. The agent sees nothing else of this conversation.
            """
            return self.delegate.run(prompt).output

        name = name or re.sub(r"[^A-Za-z0-9_-]", "_", agent.name)[:64]
        # Safe, because after a crash the call joins the child that it had started.
        super().__init__(ask, replay="safe", retries=0, needs_approval=needs_approval, name=name)
        told = f" Its instructions begin: {shorten(agent.instructions, 300)}"
        default = f"Hand a task to the agent {agent.name}, and get its answer."
        description = description or default + told * bool(agent.instructions)
        self.spec = self.spec.model_copy(update={"description": description})
        self._agent = agent

    @property
    def delegate(self) -> Any:
        return registry.current(self._agent)

    def dependencies(self, arguments: Json = None) -> Dependencies:
        """The child's run has a record of its own."""
        return Dependencies()

    def _as_input(self) -> tuple[str, object]:
        return self.spec.name, self._agent

    def __repr__(self) -> str:
        return f"<tool {self.spec.name}(prompt): the agent {self._agent.name!r}>"
