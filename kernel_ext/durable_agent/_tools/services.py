"""`@service`: a generator that sets up a resource for the tools that ask for its type."""

import collections.abc
import inspect
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, overload

from .._core.errors import InvalidInput
from .context import Context
from .document import is_document
from .hints import bare, evaluate, underlying

Scope = Literal["session", "journal"]

_YIELDING = (
    collections.abc.Iterator,
    collections.abc.Iterable,
    collections.abc.Generator,
    collections.abc.AsyncIterator,
    collections.abc.AsyncIterable,
    collections.abc.AsyncGenerator,
)


def key_of(kind: Any) -> str:
    """Identify a type by its name, so that a class redefined in a cell keeps its service."""
    return f"{getattr(kind, '__module__', '')}.{getattr(kind, '__qualname__', kind)}"


class ServiceDefinition:
    """The generator of a service, the type that it provides, and the services that it needs."""

    def __init__(
        self, function: Callable[..., Any], scope: Scope, names: Mapping[str, Any]
    ) -> None:
        self.function, self.scope = function, scope
        self.name = getattr(function, "__name__", repr(function))
        if not (inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)):
            raise self.refusal("it must be a generator, which sets up, yields, and tears down")
        if scope not in ("session", "journal"):
            raise self.refusal(f'scope is "session" or "journal", not {scope!r}')
        signature, source = inspect.signature(function), underlying(function)
        try:
            result = evaluate(signature.return_annotation, source, names)
            needs = {
                n: evaluate(p.annotation, source, names) for n, p in signature.parameters.items()
            }
        except Exception as error:
            raise self.refusal(f"one of its types is unknown ({error}). Define it first") from None
        if typing.get_origin(result) in _YIELDING:
            result = next(iter(typing.get_args(result)), Any)
        if not _can_stand_for_a_service(result):
            raise self.refusal(
                "tools ask for it by its type, so annotate it, as in `-> Iterator[Connection]`. "
                "For a plain type such as str, make a typing.NewType"
            )
        self.key = key_of(result)
        self.needs = {name: key_of(bare(kind)) for name, kind in needs.items()}
        for name, kind in needs.items():
            if not _can_stand_for_a_service(bare(kind)):
                raise self.refusal(f"its parameter {name!r} must have the type of another service")

    def refusal(self, why: str) -> InvalidInput:
        return InvalidInput(f"The service {self.name!r}: {why}.")

    def __repr__(self) -> str:
        return f"<service {self.name}: {_short(self.key)}, for each {self.scope}>"


class Service:
    """A service, as returned by `@service`."""

    def __init__(self, definition: ServiceDefinition) -> None:
        self._definition = definition

    def withdraw(self) -> None:
        """Tear down the services that depend on this one, and then this one.

        Calls that need the service then wait until it is defined again.
        """
        catalogue.withdraw(self._definition)

    def __repr__(self) -> str:
        return repr(self._definition)


def _short(key: str) -> str:
    return key.rpartition(".")[2]


def _can_stand_for_a_service(kind: Any) -> bool:
    is_own = isinstance(kind, type | typing.NewType) and kind.__module__ not in (
        "builtins",
        "typing",
    )
    return is_own and kind is not Context and not is_document(kind)


class Catalogue:
    """The services that are defined in this process, by the type that each provides."""

    def __init__(self) -> None:
        self._services: dict[str, ServiceDefinition | None] = {}
        """A withdrawn service has the value None, because tools may still ask for its type."""
        self.on_change: Callable[[str], None] = lambda key: None

    def provides(self, kind: Any) -> bool:
        return bool(self._services) and key_of(kind) in self._services

    def get(self, key: str) -> ServiceDefinition | None:
        return self._services.get(key)

    def define(self, new: ServiceDefinition) -> None:
        services = self._services | {new.key: new}
        for path in _paths(services, [new.key]):
            if path[-1] in path[:-1]:
                raise new.refusal(f"it would depend on itself: {' → '.join(map(_short, path))}")
        for each in filter(None, services.values()):
            needed = filter(None, map(services.get, each.needs.values()))
            if each.scope == "journal" and (brief := [s for s in needed if s.scope == "session"]):
                why = f"{each.name} lasts for the journal, so it cannot depend on {brief[0].name}"
                raise new.refusal(f"{why}, which lasts for a session")
        self._services = services
        self.on_change(new.key)

    def withdraw(self, old: ServiceDefinition) -> None:
        if self._services.get(old.key) is old:
            self._services = self._services | {old.key: None}
            self.on_change(old.key)

    def lacking(self, keys: tuple[str, ...]) -> str | None:
        """Return the type name of the first missing service among these and their dependencies."""
        ends = (path[-1] for key in keys for path in _paths(self._services, [key]))
        return next((_short(key) for key in ends if not self._services.get(key)), None)

    def functions(self, keys: tuple[str, ...]) -> dict[str, object]:
        """Return the functions of these services and of their dependencies, by name."""
        paths = (path for key in keys for path in _paths(self._services, [key]))
        found = filter(None, (self._services.get(path[-1]) for path in paths))
        return {each.name: each.function for each in found}

    def clear(self) -> None:
        self._services = {}


def _paths(
    services: Mapping[str, ServiceDefinition | None], path: list[str]
) -> Iterator[list[str]]:
    yield path
    found = services.get(path[-1])
    if found and path[-1] not in path[:-1]:
        for key in found.needs.values():
            yield from _paths(services, [*path, key])


catalogue = Catalogue()


@overload
def service(function: Callable[..., Any], /, *, scope: Scope = "session") -> Service: ...


@overload
def service(*, scope: Scope = "session") -> Callable[[Callable[..., Any]], Service]: ...


def service(function: Callable[..., Any] | None = None, /, *, scope: Scope = "session") -> Any:
    """Define a resource, such as a connection, that tools and tasks receive by its type.

    Decorate a sync or async generator that sets the resource up, yields it, and tears it down.
    Every parameter of a tool or a task that has the yielded type receives the resource. The
    generator's own parameters receive other services.

    The service starts on first use, once for each session or once for the journal, as `scope` says.
    Define it before the tools that use it. Defining it again replaces it.
    """
    names = sys._getframe(1).f_locals

    def make(function: Callable[..., Any]) -> Service:
        definition = ServiceDefinition(function, scope, names)
        catalogue.define(definition)
        return Service(definition)

    return make if function is None else make(function)
