"""What a workflow's function has asked for, and how it has ended."""

from collections import deque
from dataclasses import dataclass, field
from typing import TypeAlias

from .data import Json, digest
from .state import Step


@dataclass(slots=True)
class StepRequest:
    kind: str
    name: str
    input: Json = None
    key: str = ""
    """Its round and its place in that. A round is all that is asked for between two waits."""
    seconds: float | None = None
    until: float | None = None
    schema: dict[str, Json] | None = None
    value: Json = None
    """The result, for a step of the kind `value`."""


def identity(asked: StepRequest | Step) -> tuple[str, str, str]:
    """A stored step answers a call only if these are the same."""
    given = asked.input if isinstance(asked, StepRequest) else asked.proposed
    return asked.kind, asked.name, digest(given)


@dataclass(frozen=True, slots=True)
class Returned:
    output: Json


@dataclass(frozen=True, slots=True)
class CarriedOn:
    arguments: str


@dataclass(frozen=True, slots=True)
class Raised:
    error: str
    retry: int | None
    """The step that failed, if the function has made no other since it heard of that."""


@dataclass(frozen=True, slots=True)
class Diverged:
    stored: Step
    first: Step
    """Of the round that `stored` is in."""
    instead: str
    """What the function does now."""


@dataclass(frozen=True, slots=True)
class Missing:
    name: str


@dataclass(frozen=True, slots=True)
class Unloadable:
    """A stored result needs a class that this program lacks. Nothing is rolled back for that."""

    reason: str


End: TypeAlias = Returned | CarriedOn | Raised | Diverged | Missing | Unloadable


@dataclass(slots=True)
class Progress:
    calls: deque[StepRequest] = field(default_factory=deque)
    """Those that are not steps yet."""
    dropped: set[str] = field(default_factory=set)
    """The keys of those that it no longer waits for."""
    end: End | None = None
