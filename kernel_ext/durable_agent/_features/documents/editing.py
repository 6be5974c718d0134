"""Changes a document from outside a call, in a `with edit(...)` block."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

from ..._core.documents import Key
from ..._core.errors import InvalidInput
from ..._runtime.calls import current_attempt
from ..._runtime.engine import Engine
from ..._tools.document import Document, dump, require_document
from .documents import change_for, key_of
from .interceptor import Documents
from .locks import Edit

D = TypeVar("D", bound=Document)

_editing: ContextVar[tuple[object, ...]] = ContextVar("durable_agent_editing", default=())


def held_here(engine: Engine) -> set[Key]:
    """The documents that the calling code has locked, as a tool or in an `edit()` block."""
    holders = [current_attempt.get(), *_editing.get()]
    locks = engine.feature(Documents).locks
    return {key for holder in holders for key in locks.keys_of(holder)}


@contextlib.contextmanager
def edit_document(engine: Engine, kind: type[D], session: str | None) -> Iterator[D]:
    require_document(kind)
    key = key_of(kind, session)
    feature = engine.feature(Documents)
    if key in held_here(engine):
        raise InvalidInput(
            f"{kind.__document_name__} is already being changed here, so edit() would wait for "
            "ever. Change the copy that you have."
        )
    holder = Edit()
    token = _editing.set((*_editing.get(), holder))
    try:
        engine.loop.call(lambda: feature.locks.join(holder, [key]), create=True)
        while not holder.granted.wait(0.25):
            pass
        engine.coordinator.wait_for_document(key)
        document = feature.read(session, kind)
        yield document
        value = dump(document)

        def store() -> None:
            engine.coordinator.require_document(key)
            if change := change_for(engine.cache, kind, value, session):
                engine.write(key[0], change)

        engine.loop.call(store)
    finally:
        _editing.reset(token)
        engine.loop.post(lambda: feature.unlock(holder))
