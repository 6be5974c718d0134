"""Reads and changes documents, with locks that allow one writer at a time."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..._core.data import Json
from ..._core.documents import DocumentLog, document_stream
from ..._core.errors import InvalidInput
from ..._runtime.ledger import Ledger
from ..._tools.document import Document

Key = tuple[str, str]


def key_of(kind: type[Document], session: str | None) -> Key:
    """Return the stream that stores the document, and the document's name."""
    name = kind.__document_name__
    if kind.__document_scope__ == "journal":
        return document_stream(name), name
    if session is None:
        raise InvalidInput(
            f"{name} belongs to a session. Ask a session for it, or declare it as "
            f'`class {kind.__name__}(Document, scope="journal")`.'
        )
    return session, name


def log_of(ledger: Ledger, kind: type[Document], session: str | None) -> DocumentLog:
    stream, name = key_of(kind, session)
    if stream != session:
        return ledger.shared(name)
    return ledger.state_of(stream).documents.get(name) or DocumentLog()


def store(
    ledger: Ledger, kind: type[Document], value: Json, session: str | None, step: int | None = None
) -> int | None:
    """Write the change, if there is one. Returns its `seq` if the document has journal scope."""
    stream, name = key_of(kind, session)
    change = log_of(ledger, kind, session).change_to(
        value,
        name=name,
        version=kind.__document_version__,
        step=step if stream == session else None,
    )
    if change is None:
        return None
    seq = ledger.write(stream, change).seq
    return None if stream == session else seq


@dataclass(eq=False)
class Edit:
    """The entry of a `with edit(...)` block in the queue for a document's lock."""

    granted: threading.Event = field(default_factory=threading.Event)


class DocumentLocks:
    """A queue for each document that is in use. The first entry of a queue has the lock."""

    def __init__(self) -> None:
        self._queues: dict[Key, list[object]] = {}
        self._keys: dict[object, list[Key]] = {}

    def __bool__(self) -> bool:
        return bool(self._queues)

    def are_free(self, keys: Iterable[Key]) -> bool:
        return not any(key in self._queues for key in keys)

    def keys_of(self, holder: object) -> list[Key]:
        return self._keys.get(holder, [])

    def join(self, holder: object, keys: Iterable[Key]) -> None:
        for key in keys:
            self._keys.setdefault(holder, []).append(key)
            self._queues.setdefault(key, []).append(holder)
            self._grant(key)

    def leave(self, holder: object) -> list[Key]:
        keys = self._keys.pop(holder, [])
        for key in keys:
            self._queues[key].remove(holder)
            self._grant(key)
        return keys

    def _grant(self, key: Key) -> None:
        if not self._queues[key]:
            del self._queues[key]
        elif isinstance(first := self._queues[key][0], Edit):
            first.granted.set()
