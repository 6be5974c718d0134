"""Leases on documents, so that only one process at a time changes one and no update is lost.

A session's lease also covers the session's own documents, except while another process edits one.
"""

import time
from collections.abc import Collection
from typing import Protocol

from .._core.documents import Key
from .._core.errors import JournalBusy
from .._core.leases import document_key, session_of
from .._core.step_kinds import CODE_KINDS
from .._features.documents.interceptor import Documents
from .._runtime.engine import Engine
from .liveness import Liveness

TURN = 1.0
PAUSE = 0.1
"""After keeping a document for `TURN` seconds, a process leaves it to others for this long."""


class LeaseHolder(Protocol):
    """What this module needs from the coordinator."""

    liveness: Liveness

    def holder(self, key: str) -> int | None: ...

    def has(self, key: str) -> bool: ...

    def is_held_elsewhere(self, session: str) -> bool: ...

    def take(self, keys: Collection[str], session: str | None) -> bool: ...

    def declare_lost(self, epoch: int) -> None: ...


class SharedDocuments:
    def __init__(self, engine: Engine, coordinator: LeaseHolder) -> None:
        self._engine, self._coordinator = engine, coordinator
        self._since: dict[Key, float] = {}
        self._yield_until: dict[Key, float] = {}

    def may_change(self, session: str, keys: Collection[Key]) -> bool:
        coordinator, now = self._coordinator, time.monotonic()
        wanted: dict[Key, str] = {}
        for key in keys:
            name = document_key(*key)
            if coordinator.has(name) and now - self._since.get(key, now) > TURN:
                self._yield_until[key] = now + PAUSE
            if self._yield_until.get(key, 0) > now:
                self._engine.timers.set(session, self._engine.clock() + PAUSE)
                return False
            if not coordinator.has(name) and (coordinator.holder(name) or not session_of(name)):
                wanted[key] = name
        return not wanted or self._take(wanted, session)

    def _take(self, wanted: dict[Key, str], session: str | None) -> bool:
        if taken := self._coordinator.take([*wanted.values()], session):
            self._since |= dict.fromkeys(wanted, time.monotonic())
        return taken

    def wait_for(self, key: Key) -> None:
        """Wait until this process has the document's lease.

        `edit()` calls this on the user's thread.
        """
        engine, coordinator, name = self._engine, self._coordinator, document_key(*key)

        def is_free() -> bool:
            return coordinator.has(name) or not coordinator.is_held_elsewhere(name)

        def is_unused() -> bool:
            """Whether no running call in another process may have a copy of the document.

            The lease only prevents new calls from starting.
            """
            if not (session_of(name) and coordinator.holder(key[0])) or coordinator.has(key[0]):
                return True
            run = engine.cache.state_of(key[0]).head
            steps = run.open.values() if run else ()
            return not any(
                s.kind in CODE_KINDS and s.status == "running" and not s.child for s in steps
            )

        def take() -> bool:
            if not (coordinator.has(name) or self._take({key: name}, None)):
                return False
            holder = coordinator.holder(key[0])
            if holder and not is_unused() and coordinator.liveness.is_gone(holder):
                coordinator.declare_lost(holder)
            return is_unused()

        while not engine.loop.call(take):
            engine.watchers.wait_for(
                None, lambda: is_free() and (is_unused() or not coordinator.has(name)), 1
            )

    def require(self, key: Key) -> None:
        if key not in self._since or not self._coordinator.has(document_key(*key)):
            raise JournalBusy(
                f"This process was silent for so long that it lost its hold on {key[1]}. "
                "Nothing was stored. Make the edit again."
            )

    def unused(self) -> list[str]:
        """The keys of the document leases that no call and no edit needs now."""
        locks = self._engine.feature(Documents).locks
        idle = {key: since for key, since in self._since.items() if locks.are_free([key])}
        for key in idle:
            del self._since[key]
        self._engine.transaction.on_rollback(lambda: self._since.update(idle))
        return [name for key in idle if self._coordinator.has(name := document_key(*key))]
