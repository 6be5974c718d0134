"""What an event is. `events` has the kinds."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeVar, cast, dataclass_transform

from pydantic.dataclasses import dataclass as checked_dataclass

EVENT_TYPES: dict[str, type["Event"]] = {}


@dataclass(frozen=True, slots=True)
class Event:
    TYPE: ClassVar[str]
    VERSION: ClassVar[int] = 1
    VALUE: ClassVar[str | None] = None
    """The one field that may be large. It is stored apart, and only once if it is large."""


E = TypeVar("E", bound=Event)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def event(kind: type[E]) -> type[E]:
    """A dataclass that pydantic checks. As a model it would be three objects, not one."""
    checked = cast(type[E], checked_dataclass(kind, frozen=True, slots=True, kw_only=True))
    EVENT_TYPES[checked.TYPE] = checked
    return checked


class Record(NamedTuple):
    """An event in its place."""

    stream: str
    seq: int
    at: float
    epoch: int
    """The process that wrote it."""
    event: Event
