"""What a tool can know about the call that it is in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import Any, TypeVar

from .document import Document, require_document

D = TypeVar("D", bound=Document)


@dataclass(frozen=True)
class Context:
    """Given to any parameter of a tool that has this type. The model never sees it."""

    idempotency_key: str
    """The same in every attempt of this call, and different for every other call."""
    attempt: int = 1
    _given_up: Event = field(default_factory=Event, repr=False)
    _read: Callable[[Any], Any] = field(default=lambda kind: kind(), repr=False)
    _services: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def cancelled(self) -> bool:
        """True once the run is cancelled or the call has timed out. A long tool should check."""
        return self._given_up.is_set()

    def read(self, document: type[D]) -> D:
        """A copy of a document as last committed. Changes to the copy are not stored."""
        require_document(document)
        copy: D = self._read(document)
        return copy


class ObservedContext(Context):
    """Notes whether the tool has read its idempotency key, which shows that it has an effect."""

    has_given_key = False

    def __getattribute__(self, name: str) -> Any:
        if name == "idempotency_key":
            object.__setattr__(self, "has_given_key", True)
        return object.__getattribute__(self, name)
