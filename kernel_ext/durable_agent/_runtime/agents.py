"""The agents and workflows that this process has defined. A journal knows them by name alone."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import TypeAdapter

from .._core.answers import Misfit, json_in, without_reasoning
from .._core.data import Json
from .._core.messages import Call
from .._core.settings import AgentSpec
from .._models.interface import Model
from .._store.address import Address
from .._tools.global_names import Globals, globals_used
from .._tools.hooks import Hooks
from .._tools.interface import Tool
from .._tools.typed import Typed
from .._tools.values import explain, to_data
from .calls import current_flight
from .identity import keyed_hash

MOST_NAMESAKES = 32


@dataclass(frozen=True)
class Program:
    """A workflow's function."""

    source: Callable[..., Any]
    begin: Callable[[str], Any]
    """Calls it with stored arguments."""
    dump: Callable[[Sequence[object], Mapping[str, object]], str]
    result: Typed
    is_async: bool
    current: Callable[[Tool], Tool]
    """What to run for a task that it has called."""


@dataclass(frozen=True)
class Definition:
    """An agent's or a workflow's code, as it stands at one moment."""

    spec: AgentSpec
    model: Model | None
    tools: dict[str, Tool]
    """For a workflow, the tasks that its code names. It may come by others."""
    output: TypeAdapter[Any] | None
    program: Program | None = None
    fallbacks: tuple[Model, ...] = ()
    hooks: Hooks = field(default_factory=dict)

    def _globals_used(self) -> list[Globals]:
        own = [globals_used(self.program.source)] if self.program else []
        return own + [tool.globals_used() for tool in self.tools.values()]

    def unlisted(self, call: Call) -> Call | None:
        route = getattr(self.tools.get(call.name), "route", None)
        real: Call = route(call) if route else call
        return real if real.name in self.tools and real.name not in self.spec.tools else None

    def read_answer(self, text: str) -> Json | Misfit:
        if self.output is None:
            return without_reasoning(text)
        if isinstance(found := json_in(text), Misfit):
            return found
        try:
            answer = self.output.validate_json(found)
            data = self.output.dump_python(answer, mode="json", by_alias=True, round_trip=True)
            return to_data(data)
        except Exception as error:
            return Misfit(f"{explain(error)}.")

    def constants(self) -> dict[str, str]:
        """Hashes, never values: a global can be a password."""
        used = self._globals_used()
        written = {name for names in used for name in names.written}
        simple = {name: value for names in used for name, value in names.simple.items()}
        return {
            name: keyed_hash(hex(value) if type(value) is int else repr(value))[:12]
            for name, value in simple.items()
            if name not in written
        }

    def missing_globals(self) -> list[str]:
        used = self._globals_used()
        written = {name for names in used for name in names.written}
        return sorted({name for names in used for name in names.missing} - written)


class AgentSource(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def _kind(self) -> str:
        """`agent` or `workflow`. Each kind has its own names."""

    def _definition(self) -> Definition: ...


@dataclass(frozen=True)
class Defined:
    agent: AgentSource
    journal: Address | None
    """None if it names no journal of its own, and so serves any."""
    execution: int
    """The cell execution that defined it. Always 0 in a script."""
    order: int
    in_a_tool: bool


class Registry:
    def __init__(self) -> None:
        self._latest: dict[tuple[str, str, Address | None], Defined] = {}
        self._namesakes: dict[tuple[str, str, Address | None], list[AgentSource]] = {}
        self.clock = 0
        self.is_kept: Callable[[AgentSource], bool] | None = None
        """Whether a notebook still has a variable for an agent. If so, none has replaced it."""

    def define(self, agent: AgentSource, journal: Address | None, execution: int) -> None:
        self.clock += 1
        key, inside = (agent._kind, agent.name, journal), current_flight.get() is not None
        self._latest[key] = Defined(agent, journal, execution, self.clock, inside)
        others = [other for other in self._namesakes.get(key, []) if other is not agent]
        self._namesakes[key] = [agent, *others[:MOST_NAMESAKES]]

    def namesakes(self, kind: str, name: str, journal: Address) -> list[AgentSource]:
        """Several agents may share a name, to compare instructions."""
        found = [a for path in (journal, None) for a in self._namesakes.get((kind, name, path), [])]
        return [*{id(agent): agent for agent in found}.values()]

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """What is defined in the block is forgotten after it."""
        before = dict(self._latest), dict(self._namesakes)
        try:
            yield
        finally:
            self._latest, self._namesakes = before

    def clear(self) -> None:
        self._latest, self._namesakes = {}, {}

    def all(self) -> list[Defined]:
        return sorted(self._latest.copy().values(), key=lambda defined: defined.order)

    def agents(self) -> list[AgentSource]:
        return [defined.agent for defined in self.all() if defined.agent._kind == "agent"]

    def current(self, agent: AgentSource) -> AgentSource:
        """In a notebook, re-running the cell that defines an agent is enough."""
        if self.is_kept is None or self.is_kept(agent):
            return agent
        alike = (d.agent for d in reversed(self.all()) if d.agent.name == agent.name)
        return next((a for a in alike if a._kind == agent._kind and self.is_kept(a)), agent)

    def find(self, kind: str, name: str, journal: Address) -> Defined | None:
        found = [self._latest.get((kind, name, journal)), self._latest.get((kind, name, None))]
        return max(filter(None, found), key=lambda defined: defined.order, default=None)


registry = Registry()
