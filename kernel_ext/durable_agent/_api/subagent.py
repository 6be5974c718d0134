"""An agent as another agent's tool."""

import re
from typing import TYPE_CHECKING, Any

from .._core.data import shorten
from .._runtime.agents import registry
from .._tools.function import FunctionTool, Policy
from .._tools.global_names import Globals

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

    def globals_used(self) -> Globals:
        agents, found = [self._agent], Globals()
        for agent in agents:
            for tool in agent._toolkit.functions():
                if isinstance(tool, Subagent):
                    agents += [tool._agent] * (tool._agent not in agents)
                    continue
                used = tool.globals_used()
                found.simple.update(used.simple)
                found.written.update(used.written)
                found.missing.extend(used.missing)
        return found

    def __repr__(self) -> str:
        return f"<tool {self.spec.name}(prompt): the agent {self._agent.name!r}>"
