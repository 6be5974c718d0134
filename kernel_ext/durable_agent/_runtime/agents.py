"""The agents that this process has defined. A journal knows them by name alone."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pydantic import TypeAdapter

from .._core.actions import Misfit
from .._core.data import Json
from .._core.settings import AgentSpec
from .._models.interface import Model
from .._tools.interface import Tool
from .._tools.values import explain, to_data
from .calls import current_flight
from .identity import keyed_hash

MOST_NAMESAKES = 32


@dataclass(frozen=True)
class Definition:
    """An agent's code, as it stands at one moment."""

    spec: AgentSpec
    model: Model
    tools: dict[str, Tool]
    output: TypeAdapter[Any] | None

    def read_answer(self, text: str) -> Json | Misfit:
        if self.output is None:
            return text
        fenced = re.search(r"```(?:json)?\s*(.*?)```", text, re.DOTALL)
        problem = ""
        for candidate in (text, *(fenced.groups() if fenced else ())):
            try:
                answer = self.output.validate_json(candidate)
                data = self.output.dump_python(answer, mode="json", by_alias=True, round_trip=True)
                return to_data(data)
            except Exception as error:
                problem = f"{explain(error)}."
        return Misfit(problem)

    def constants(self) -> dict[str, str]:
        """Hashes, never values: a global can be a password."""
        used = [tool.globals_used() for tool in self.tools.values()]
        written = {name for names in used for name in names.written}
        simple = {name: value for names in used for name, value in names.simple.items()}
        return {
            name: keyed_hash(hex(value) if type(value) is int else repr(value))[:12]
            for name, value in simple.items()
            if name not in written
        }

    def missing_globals(self) -> list[str]:
        used = [tool.globals_used() for tool in self.tools.values()]
        written = {name for names in used for name in names.written}
        return sorted({name for names in used for name in names.missing} - written)


class AgentSource(Protocol):
    @property
    def name(self) -> str: ...

    def _definition(self) -> Definition: ...


@dataclass(frozen=True)
class Defined:
    agent: AgentSource
    journal: Path | None
    """None if it names no journal of its own, and so serves any."""
    execution: int
    """The cell execution that defined it. Always 0 in a script."""
    order: int
    in_a_tool: bool


class Registry:
    def __init__(self) -> None:
        self._latest: dict[tuple[str, Path | None], Defined] = {}
        self._namesakes: dict[tuple[str, Path | None], list[AgentSource]] = {}
        self.clock = 0
        self.is_kept: Callable[[AgentSource], bool] | None = None
        """Whether a notebook still has a variable for an agent. If so, none has replaced it."""

    def define(self, agent: AgentSource, journal: Path | None, execution: int) -> None:
        self.clock += 1
        self._latest[agent.name, journal] = Defined(
            agent, journal, execution, self.clock, current_flight.get() is not None
        )
        others = [a for a in self._namesakes.get((agent.name, journal), []) if a is not agent]
        self._namesakes[agent.name, journal] = [agent, *others[:MOST_NAMESAKES]]

    def namesakes(self, name: str, journal: Path) -> list[AgentSource]:
        """Several agents may share a name, to compare instructions."""
        return [agent for key in (journal, None) for agent in self._namesakes.get((name, key), [])]

    def clear(self) -> None:
        self._latest, self._namesakes = {}, {}

    def all(self) -> list[Defined]:
        return sorted(self._latest.copy().values(), key=lambda defined: defined.order)

    def find(self, name: str, journal: Path) -> Defined | None:
        found = [self._latest.get((name, journal)), self._latest.get((name, None))]
        return max(filter(None, found), key=lambda defined: defined.order, default=None)


registry = Registry()
