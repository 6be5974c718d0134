import threading

import pytest

from durable_agent import task
from durable_agent._client import engines
from durable_agent._core.audit import audit
from support.engines import engine_of


@pytest.fixture(autouse=True)
def own_journal(journal, monkeypatch, runtime):
    """Workflows that name no journal use this one. Afterwards it is held to the guarantees."""
    monkeypatch.setenv("DURABLE_AGENT_JOURNAL", str(journal.path))
    runtime.limits.sibling_grace = 0.05
    yield
    now = engine_of(journal)
    histories = now.loop.read(lambda: [*map(now.cache.history, [*now.cache.catalog.sessions])])
    assert [problem for history in histories for problem in audit(history)] == []


@pytest.fixture
def crash(journal, monkeypatch):
    """Drops all that is in memory, as a kill would."""

    def crash():
        dead = engine_of(journal)
        dead.abandon()
        assert dead not in engines.engines()

    return crash


class Effects(list):
    """Tasks that note what they are called with."""

    def __init__(self):
        self.holds = {}

        def act(effect):
            self.append(effect)
            if effect in self.holds:
                self.holds[effect].wait()
            if "bad" in effect:
                raise ValueError(f"cannot {effect}")
            return f"did {effect}"

        def unbook(result, item):
            act(f"unbook {item}".replace("stuck", "bad"))

        @task(replay="safe", retries=0)
        def look(item: str) -> str:
            return act(f"look {item}")

        @task
        def send(item: str) -> str:
            return act(f"send {item}")

        @task(undo=unbook)
        def book(item: str) -> str:
            return act(f"book {item}")

        self.look, self.send, self.book = look, send, book

    def hold(self, effect):
        return self.holds.setdefault(effect, threading.Event())


@pytest.fixture
def did():
    effects = Effects()
    yield effects
    for hold in effects.holds.values():
        hold.set()
