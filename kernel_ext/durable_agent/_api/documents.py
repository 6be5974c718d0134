"""The implementation of `document()` and `edit()`, shared by `Session` and `Journal`."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

from .._core.errors import InvalidInput
from .._features.documents import documents
from .._runtime.calls import current_attempt
from .._runtime.engine import Engine
from .._tools.document import Document, dump, load, require_document, snapshot

D = TypeVar("D", bound=Document)

_editing: ContextVar[tuple[object, ...]] = ContextVar("durable_agent_editing", default=())


def held_here(engine: Engine) -> set[documents.Key]:
    """The documents that the calling code has locked, as a tool or in an `edit()` block."""
    holders = [current_attempt.get(), *_editing.get()]
    locks = engine.scheduler.attempts.locks
    return {key for holder in holders for key in locks.keys_of(holder)}


def read(engine: Engine, kind: type[D], session: str | None, upto: int | None = None) -> D:
    require_document(kind)

    def stored() -> tuple[str, int] | None:
        log = documents.log_of(engine.ledger, kind, session)
        return snapshot(log if upto is None else log.as_of(upto))

    return load(kind, engine.loop.read(stored))


@contextlib.contextmanager
def edit(engine: Engine, kind: type[D], session: str | None) -> Iterator[D]:
    require_document(kind)
    key = documents.key_of(kind, session)
    attempts = engine.scheduler.attempts
    if key in held_here(engine):
        raise InvalidInput(
            f"{kind.__document_name__} is already being changed here, so edit() would wait for "
            "ever. Change the copy that you have."
        )
    holder = documents.Edit()
    token = _editing.set((*_editing.get(), holder))
    try:
        engine.loop.call(lambda: attempts.locks.join(holder, [key]), create=True)
        while not holder.granted.wait(0.25):
            pass
        engine.coordinator.wait_for_document(key)
        document = read(engine, kind, session)
        yield document
        value = dump(document)

        def store() -> None:
            engine.coordinator.require_document(key)
            documents.store(engine.ledger, kind, value, session)

        engine.loop.call(store)
    finally:
        _editing.reset(token)
        engine.loop.post(lambda: attempts.unlock(holder))
