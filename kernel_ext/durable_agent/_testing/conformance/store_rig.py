"""Fixtures for store checks: a new journal, simulated processes and a record of tool effects."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..._api import host
from ..._api.agent import Agent
from ..._api.handles import Run
from ..._core.data import shorten
from ..._core.errors import JournalError
from ..._integrations.models.scripted import ScriptedModel, ToolCall
from ..._storage.address import OwnStore
from ..._storage.rows import Row
from ..._storage.store import Store
from ..._tools.document import Document
from ..._tools.function import tool
from ..scratch import Append, ScratchProcess

NAME = "check_store"


class Fault(Exception):
    """Raised when a check fails. The message describes the problem."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Fault(problem)


def same(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise Fault(f"{what}: expected {shorten(repr(expected))}, found {shorten(repr(found))}.")


class Receipts(Document):
    items: list[Any] = []


class Stock(Document, scope="journal"):
    things: dict[str, Any] = {}


def prompt(*replies: str | list[tuple[str, Any]]) -> str:
    """Build a prompt that scripts the model. `"look a, pay b"` is one reply with two calls."""
    calls = ([c.split() for c in r.split(",")] if isinstance(r, str) else r for r in replies)
    return json.dumps([*calls])


def _follow_script(messages: list[dict[str, Any]]) -> str | list[ToolCall]:
    start = max(n for n, message in enumerate(messages) if message["role"] == "user")
    text = messages[start]["content"]
    if not text.startswith("["):
        return str(text)
    left = json.loads(text)[sum(message["role"] == "assistant" for message in messages[start:]) :]
    return [ToolCall(name, {"item": item}) for name, item in left[0]] if left else "Done."


class Bench:
    def __init__(self, place: object, reopen: Callable[[Any], object] | None, limit: float) -> None:
        self.place, self.effects = place, list[str]()
        self._address = host.resolve(place)
        self._reopen, self._deadline = reopen, time.monotonic() + limit
        self._blockers: dict[str, threading.Event] = {}
        self._processes: list[Process] = []

    def is_empty(self) -> bool:
        if isinstance(self.place, Store):
            return not list(self.place.read(0))
        process = ScratchProcess(self._address, is_throwaway=False)
        try:
            return not process.client.read(lambda: process.client.catalog.processes)
        finally:
            process.die()

    def again(self) -> Any:
        """The same store, path or URL, opened as another process would open it."""
        return self._reopen(self.place) if self._reopen else self.place

    def process(self) -> "Process":
        self._processes.append(Process(self, self.again() if self._processes else self.place))
        return self._processes[-1]

    def hold(self, effect: str) -> threading.Event:
        """A call that has had this effect does not return until the event is set."""
        return self._blockers.setdefault(effect, threading.Event())

    def act(self, effect: str) -> None:
        held = self._blockers.get(effect)
        self.effects.append(effect)
        if held:
            held.wait()

    def until(self, ready: Callable[[], object], what: str) -> None:
        while not ready():
            require(time.monotonic() < self._deadline, f"Time ran out while waiting for {what}.")
            time.sleep(0.005)

    def clear_away(self) -> None:
        for process in self._processes:
            with contextlib.suppress(JournalError):
                process.die()
        for hold in self._blockers.values():
            hold.set()


class Process(ScratchProcess):
    """A simulated process, which shares nothing with the others except the store."""

    def __init__(self, bench: Bench, place: object) -> None:
        self._bench = bench
        address = OwnStore(place.name, place) if isinstance(place, Store) else host.resolve(place)
        # A file is not marked as a throwaway, because it would then skip its checkpoints.
        super().__init__(address, is_throwaway=not isinstance(address, Path))
        self.agent = Agent(
            NAME, model=ScriptedModel(_follow_script), tools=self._tools(), journal=self.journal
        )
        self.tripped = threading.Event()

    def _tools(self) -> list[Any]:
        act = self._bench.act

        @tool(replay="safe")
        def look(item: Any) -> Any:
            act(f"look {item}")
            return item

        @tool(needs_approval=False)
        def send(item: Any, receipts: Receipts) -> Any:
            receipts.items.append(item)
            act(f"send {item}")
            return item

        @tool
        def pay(item: Any) -> Any:
            act(f"pay {item}")
            return item

        return [look, send, pay]

    def run(self, text: str, name: str = "first") -> Run:
        """The same name gives the same run, in any process."""
        return self.agent.run(text, session=name, request_id=name)

    def start(self, text: str, name: str = "first") -> Run:
        return self.agent.start(text, session=name, request_id=name)

    def trip(self, at: Callable[[Sequence[Row]], bool], *, stored: bool, fatal: bool) -> None:
        """Make one commit raise, before or after it is stored. If `fatal`, later ones fail too."""

        def guarded(rows: Sequence[Row], append: Append) -> None:
            is_due = not self.tripped.is_set() and at(rows)
            is_dead = fatal and self.tripped.is_set()
            if not is_dead and (stored or not is_due):
                append()
            if is_due or is_dead:
                self.tripped.set()
                raise JournalError("check_store made this commit fail.")

        self.around_commit = guarded

    def open_at_once(self) -> None:
        """Open and release the journal. If it is in use, raise `JournalBusy` without waiting."""

        def take() -> None:
            self.engine.cache.log.open(NAME, 0, create=False)
            self.engine.cache.log.release()

        self.engine.loop.between(take)

    def leave(self) -> None:
        self.journal.close()

    def die_in(self, effect: str, text: str, name: str = "first") -> None:
        bench, before = self._bench, self._bench.effects.count(effect)
        hold = bench.hold(effect)
        hold.clear()
        self.start(text, name)
        bench.until(lambda: bench.effects.count(effect) > before, f"the call {effect!r}")
        self.die()
        hold.set()
