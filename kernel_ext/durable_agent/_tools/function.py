"""`@tool`: a Python function as a tool."""

import functools
import inspect
import math
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec, TypeVar, overload

from pydantic import ValidationError

from .._core.data import Json, encode
from .._core.errors import InvalidInput
from .._core.settings import Replay, ToolSpec
from .context import Context
from .document import Document
from .global_names import Globals, globals_used
from .interface import BadArguments
from .signature import OWN_DEFAULT, named_by, read_signature, underlying
from .values import explain

P = ParamSpec("P")
R = TypeVar("R")

Policy = bool | Callable[[dict[str, Any]], object]

DEFAULT_RETRIES = 3


class FunctionTool(Generic[P, R]):
    """What `@tool` returns. Calling it calls the function, with no journal and no gate."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        replay: Replay = "never",
        needs_approval: Policy | None = None,
        timeout: float | None = None,
        retries: int | None = None,
        name: str | None = None,
        scope: Mapping[str, Any] | None = None,
        preview: Callable[[dict[str, Any]], dict[str, Json]] | None = None,
        lost_on_restart: str | None = None,
    ) -> None:
        if isinstance(function, FunctionTool):
            function = function._function
        if not callable(function):
            raise InvalidInput(
                f"A tool must be a function, not {function!r}. "
                'Options go by name, as in @tool(replay="safe").'
            )
        functools.update_wrapper(self, function, updated=())
        self._function: Callable[..., R] = function
        self._source = underlying(function)
        name = name or getattr(function, "__name__", None) or named_by(function).__name__
        _check_options(name, replay, needs_approval, timeout, retries)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidInput(f"The tool {name!r} is a generator. Make it return its result.")
        self._signature = read_signature(function, name, scope or {})
        self._successor: FunctionTool[..., Any] | None = None
        self.needs_approval = replay != "safe" if needs_approval is None else needs_approval
        self.preview = preview
        self.is_async = inspect.iscoroutinefunction(function)
        self.documents = tuple(self._signature.documents.values())
        self.spec = ToolSpec(
            name=name,
            description=self._signature.description,
            parameters=self._signature.schema,
            replay=replay,
            retries=retries if retries is not None else DEFAULT_RETRIES * (replay == "safe"),
            timeout=timeout,
            lost_on_restart=lost_on_restart,
        )

    @property
    def delegate(self) -> Any:
        return None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """In a class, a tool binds as its function would."""
        if instance is None or not inspect.isfunction(self._function):
            return self
        return FunctionTool(
            self._function.__get__(instance, owner),
            replay=self.spec.replay,
            needs_approval=self.needs_approval,
            timeout=self.spec.timeout,
            retries=self.spec.retries,
            name=self.spec.name,
        )

    def __repr__(self) -> str:
        policy = "needs approval" if self.needs_approval else "runs unasked"
        if callable(self.needs_approval):
            policy = "may need approval"
        arguments = ", ".join(self.spec.parameters["properties"])
        return f"<tool {self.spec.name}({arguments}): replay={self.spec.replay!r}, {policy}>"

    def check(self, arguments: Mapping[str, Json]) -> dict[str, Any]:
        model = self._signature.arguments
        try:
            checked = model.model_validate_json(encode(arguments))
        except Exception as error:
            # Validators are the user's code, and may raise anything.
            what = "Invalid arguments" if isinstance(error, ValidationError) else "A check failed"
            raise BadArguments(f"{what} for {self.spec.name}: {explain(error)}.") from None
        values = {f.alias or key: getattr(checked, key) for key, f in model.model_fields.items()}
        # These tell one call from another across restarts, which a `repr` of an object could not.
        return {name: value for name, value in values.items() if value is not OWN_DEFAULT}

    def call(
        self, arguments: Mapping[str, Json], context: Context, documents: Mapping[str, Document]
    ) -> Any:
        unsent = {k: v for k, v in self._signature.defaults.items() if k not in arguments}
        values = self.check(arguments) | unsent | dict.fromkeys(self._signature.contexts, context)
        for parameter, kind in self._signature.documents.items():
            values[parameter] = documents[kind.__document_name__]
        positional = [values.pop(name) for name in self._signature.positional]
        return self._function(*positional, **values)

    def globals_used(self) -> Globals:
        return globals_used(self._source)

    def latest(self) -> "FunctionTool[..., Any]":
        """Follow the function's own name in the notebook, so that re-running its cell is enough."""
        source = self._source
        if source is not inspect.unwrap(self._function) or not inspect.isfunction(source):
            return self
        found = source.__globals__.get(source.__qualname__)
        if not callable(found) or (newer := underlying(found)) is source:
            return self
        if getattr(newer, "__qualname__", None) != source.__qualname__:
            return self
        if isinstance(found, FunctionTool):
            return found if found.spec.name == self.spec.name else self
        if self._successor is None or self._successor._function is not found:
            # A bare function says nothing of its safety, so it gets the cautious defaults.
            self._successor = FunctionTool(found, name=self.spec.name)
        return self._successor


def _check_options(
    name: str, replay: object, needs_approval: object, timeout: object, retries: object
) -> None:
    problem = None
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        problem = "models take names of 1 to 64 ASCII letters, digits, _ and -. Pass name=."
    elif replay not in ("never", "safe"):
        problem = f'replay is "never" or "safe", not {replay!r}.'
    elif not (needs_approval is None or type(needs_approval) is bool or callable(needs_approval)):
        problem = "needs_approval is a bool, or a function of the dict of arguments."
    elif timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        problem = f"timeout is a number of seconds above zero, not {timeout!r}."
    elif retries is not None and not (isinstance(retries, int) and retries >= 0):
        problem = f"retries is a whole number from 0 up, not {retries!r}."
    elif retries and replay != "safe":
        problem = 'retries would repeat an unsafe call. Drop them, or declare replay="safe".'
    if problem:
        raise InvalidInput(f"The tool {name!r}: {problem}")


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    replay: Replay = "never",
    needs_approval: Policy | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    name: str | None = None,
) -> FunctionTool[P, R]: ...


@overload
def tool(
    *,
    replay: Replay = "never",
    needs_approval: Policy | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    name: str | None = None,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(
    function: Callable[P, R] | None = None,
    /,
    *,
    replay: Replay = "never",
    needs_approval: Policy | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    name: str | None = None,
) -> FunctionTool[P, R] | Callable[[Callable[P, R]], FunctionTool[P, R]]:
    """Make a sync or async function a tool. Its type hints and docstring become its schema.

    Args:
        replay: "safe" if running it twice does no harm, so that it may run again after a crash.
        needs_approval: A bool, or a predicate given the dict of arguments. By default, unsafe
            tools wait for approval and safe ones do not.
        timeout: Seconds after which an attempt is given up.
        retries: Further attempts after an error. Safe tools get 3; unsafe tools can have none.
        name: What the model calls it. The function's name by default.
    """
    scope = sys._getframe(1).f_locals

    def make(function: Callable[P, R]) -> FunctionTool[P, R]:
        return FunctionTool(
            function,
            replay=replay,
            needs_approval=needs_approval,
            timeout=timeout,
            retries=retries,
            name=name,
            scope=scope,
        )

    return make if function is None else make(function)
