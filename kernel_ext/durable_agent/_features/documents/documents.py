"""Finds the stored state of a document, and the event that changes it."""

from dataclasses import dataclass, field

from ..._core import events as e
from ..._core.data import Json
from ..._core.documents import DocumentLog, Key, document_stream
from ..._core.errors import InvalidInput
from ..._core.fold import Projection
from ..._core.state import SessionState
from ..._runtime.event_cache import EventCache
from ..._tools.document import Document


@dataclass
class SessionDocuments(Projection):
    """The documents that belong to a session. A fork inherits them as they were when it began."""

    events = (e.DocumentChanged,)
    logs: dict[str, DocumentLog] = field(default_factory=dict)

    def apply(self, state: SessionState, record: e.Record) -> None:
        if isinstance(change := record.event, e.DocumentChanged):
            self.logs.setdefault(change.name, DocumentLog()).apply(record.seq, change)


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


def log_of(cache: EventCache, kind: type[Document], session: str | None) -> DocumentLog:
    stream, name = key_of(kind, session)
    if stream != session:
        return cache.shared(name)
    return SessionDocuments.of(cache.state_of(stream)).logs.get(name) or DocumentLog()


def change_for(
    cache: EventCache,
    kind: type[Document],
    value: Json,
    session: str | None,
    step: int | None = None,
) -> e.DocumentChanged | None:
    """The event that gives the document this value, or None if it already has that value."""
    stream, name = key_of(kind, session)
    return log_of(cache, kind, session).change_to(
        value,
        name=name,
        version=kind.__document_version__,
        step=step if stream == session else None,
    )
