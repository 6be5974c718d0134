"""The base class of events, and the decorator that defines one. The event types are in `events`."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeVar, cast, dataclass_transform

from pydantic.dataclasses import dataclass as checked_dataclass

EVENT_TYPES: dict[str, type["Event"]] = {}


@dataclass(frozen=True, slots=True)
class Event:
    TYPE: ClassVar[str]
    VERSION: ClassVar[int] = 1
    VALUE: ClassVar[str | None] = None
    """The one field that may be large. It is stored separately, and a large value only once."""


E = TypeVar("E", bound=Event)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def event(kind: type[E]) -> type[E]:
    """Make a class a frozen dataclass that pydantic validates, and register its `TYPE`.

    A pydantic model would need three objects for each event, and a dataclass needs one.
    """
    checked = cast(type[E], checked_dataclass(kind, frozen=True, slots=True, kw_only=True))
    EVENT_TYPES[checked.TYPE] = checked
    return checked


class Record(NamedTuple):
    """An event with its position in the journal."""

    stream: str
    seq: int
    at: float
    epoch: int
    """The process that wrote the event."""
    event: Event
