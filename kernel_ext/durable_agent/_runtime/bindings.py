"""Which code a run uses."""

import contextlib
from collections.abc import Callable, Container
from dataclasses import dataclass

from .._core.errors import InvalidInput
from .._core.state import Line, Run
from .agents import AgentSource, registry
from .ledger import Ledger


@dataclass(frozen=True)
class _Binding:
    agent: AgentSource
    execution: int
    order: int
    pinned: bool


class Bindings:
    def __init__(self, ledger: Ledger, lacking: Container[str]) -> None:
        self.wrap: Callable[[AgentSource], AgentSource] | None = None
        """How a crash test gets to watch every agent."""
        self._ledger, self._lacking = ledger, lacking
        self._bound: dict[str, dict[str, _Binding]] = {}

    def bind(
        self, session: str, run: str, agent: AgentSource, execution: int, *, pinned: bool = False
    ) -> None:
        binding = _Binding(agent, execution, registry.clock, pinned)
        self._bound.setdefault(session, {})[run] = binding

    def forget(self, session: str) -> None:
        self._bound.pop(session, None)

    def clear(self) -> None:
        self._bound.clear()

    def agent_of(self, line: Line, run: Run) -> AgentSource | None:
        agent = self._choose(line, run)
        return self.wrap(agent) if agent and self.wrap else agent

    def _choose(self, line: Line, run: Run) -> AgentSource | None:
        """The object that was given the prompt, until it is plainly superseded.

        Several agents may share a name, to compare instructions. So a newer one takes over only
        if a later cell defines it, or if the run is stuck and the new one may be the remedy,
        and never from one that the notebook still has a variable for.
        """
        latest = registry.find(run.kind, run.agent, self._ledger.path)
        bound = self._bound.get(line.id, {}).get(run.id)
        if bound is None:
            return self._as_before(run) or (latest.agent if latest else None)
        if latest and latest.order > bound.order and latest.agent is not bound.agent:
            if registry.is_kept and registry.is_kept(bound.agent):
                return bound.agent
            stuck = run.status == "failed" or line.id in self._lacking
            stuck |= bool(run.paused and run.paused.cause in ("limit", "crashes", "diverged"))
            if stuck or (latest.execution != bound.execution and not bound.pinned):
                self.bind(line.id, run.id, latest.agent, latest.execution)
                return latest.agent
        return bound.agent

    def _as_before(self, run: Run) -> AgentSource | None:
        """Of several agents with its name, the one that an earlier process ran it with."""
        if run.flow:
            return None  # a workflow is edited in order to go on with the new code
        namesakes = registry.namesakes(run.kind, run.agent, self._ledger.path)
        wanted = run.pinned or (run.configured and run.configured.agent.fingerprint)
        for agent in namesakes if len(namesakes) > 1 else ():
            with contextlib.suppress(InvalidInput):
                current = run.pinned or registry.is_kept is None or registry.is_kept(agent)
                if current and agent._definition().spec.fingerprint == wanted:
                    return agent
        return None
