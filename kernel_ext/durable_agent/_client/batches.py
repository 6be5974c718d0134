"""`BatchRef`: the commands and queries for one call of `map()`."""

import contextlib
import copy
import dataclasses
import functools
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from .._core.state import Run, SessionState
from .._core.usage import NOTHING, Usage
from .._features.batches import mapping
from .._features.batches.limiter import Batches
from .._features.reuse.reviews import Review
from .._features.sessions import commands
from .._inputs.tracking import after_users_code
from .._runtime.agents import AgentSource, registry
from .._runtime.continuing import cancel_run
from .._runtime.engine import Engine
from .._runtime.quarantine import why_in_doubt
from .._runtime.run_status import has_settled, status_of
from .._runtime.run_tree import Place
from .._storage.address import Address
from .batch_progress import BatchProgress
from .interrupts import on_interrupt

T = TypeVar("T")

PART = 250
"""The number of items that are read from the journal at a time."""


def _parts(count: int) -> Iterator[slice]:
    return (slice(start, start + PART) for start in range(0, count, PART))


class BatchRef:
    def __init__(self, engine: Engine, order: mapping.Order) -> None:
        self._engine, self.order = engine, order
        self.placed: list[mapping.Placed] = []
        self.places: list[Place] = []
        self._begun: tuple[float, int] | None = None

    def submit(self, on_stored: Callable[[], object]) -> None:
        """Give each item a run. If `on_stored` or this is interrupted, the runs are stopped."""
        engine, review = self._engine, self._review(self.order.agent)
        stored = engine.loop.read(lambda: mapping.stored_places(engine, self.order))
        for part in _parts(len(stored)):  # a large batch is never all in memory
            review.look_at(stored[part])
        with self.stoppable():
            review.carry_out(lambda: self._take(mapping.submit(engine, self.order, review)))
            self.progress()
            on_stored()

    @property
    def path(self) -> Address:
        return self._engine.path

    def _review(self, agent: AgentSource) -> Review:
        after_users_code()
        return Review(self._engine, agent, is_batch=True)

    def pause(self) -> None:
        self._on_each(commands.pause)

    def resume(self) -> None:
        self._begun = None
        self._on_each(lambda *item: None if item[2].ended else commands.resume(*item))

    def cancel(self) -> None:
        self._on_each(lambda *item: None if item[2].ended else cancel_run(*item))

    def retry_failed(self) -> None:
        order = replace(self.order, agent=registry.current(self.order.agent))
        review, self._begun = self._review(order.agent), None

        def retry() -> None:
            places = mapping.retry_failed(self._engine, order, review, self.places)
            self._take(
                [each._replace(place=p) for each, p in zip(self.placed, places, strict=True)]
            )
            self.order = order

        review.carry_out(retry)

    def until_settled(self) -> Callable[[], bool]:
        """A condition: every item has ended, is paused, needs a person, or is in a long sleep."""
        left: deque[Place] = deque()

        def is_settled(place: Place) -> bool:
            found = mapping.unfinished(self._engine, [place])
            return not found or has_settled(self._engine, *found[0])

        def ready() -> bool:
            while left and is_settled(left[-1]):
                left.pop()
            if not left:  # check all again: an item that was waiting may have been approved
                left.extend(place for place in self.places if not is_settled(place))
            return not left

        return ready

    def why_in_doubt(self) -> str | None:
        """Why items are paused, if the cause is that the journal cannot be trusted."""

        def find() -> str | None:
            runs = (run for _, run in mapping.unfinished(self._engine, self.places))
            return next(filter(None, map(why_in_doubt, runs)), None)

        return self._engine.loop.read(find)

    def rows(self) -> list[dict[str, Any]]:
        """Each item's status, answer and usage, and whether its answer is out of date."""
        review, rows = self._review(registry.current(self.order.agent)), self._in_parts(self._rows)
        findings = (f for part in _parts(len(rows)) for f in review.look_at(self.places[part]))
        for row, found, each in zip(rows, findings, self.placed, strict=True):
            row["stale"] = row["status"] == "done" and bool(found.changed or each.lost)
        return rows

    def _take(self, placed: list[mapping.Placed]) -> None:
        self.placed, self.places = placed, [each.place for each in placed]

    def _on_each(self, command: Callable[[Engine, SessionState, Run], None]) -> None:
        def on_each() -> None:
            for state, run in mapping.unfinished(self._engine, self.places):
                command(self._engine, state, run)
                self._engine.agenda.wake(state.id)

        self._engine.loop.call(on_each)

    def _in_parts(self, question: Callable[[list[Place]], list[T]]) -> list[T]:
        asked = (functools.partial(question, self.places[p]) for p in _parts(len(self.places)))
        return [answer for part in asked for answer in self._engine.loop.read(part)]

    def _rows(self, places: list[Place]) -> list[dict[str, Any]]:
        engine = self._engine
        sessions = [session for session, _ in places]
        rows = []
        engine.cache.load(sessions)
        for place, result in zip(places, engine.feature(Batches).results(sessions), strict=True):
            state, run = engine.cache.locate(*place)
            now = status_of(engine, state, run)
            rows.append(
                {
                    "status": now.status,
                    "output": copy.deepcopy(run.output),
                    **dataclasses.asdict(result.usage),
                    "reason": now.reason,
                    "session": engine.cache.entry(state.id).name,
                }
            )
        return rows

    def _states(self, places: list[Place]) -> list[tuple[str, str | None, Usage]]:
        engine = self._engine
        results = engine.feature(Batches).results(session for session, _ in places)
        found = []
        for place, result in zip(places, results, strict=True):
            unfinished = mapping.unfinished(engine, [place])
            now = status_of(engine, *unfinished[0]) if unfinished else None
            status, reason = (now.status, now.reason) if now else (result.status, None)
            found.append((status, reason, result.usage))
        return found

    def progress(self) -> BatchProgress:
        states = self._in_parts(self._states)
        counts = Counter(status for status, _, _ in states)
        usage = sum((usage for _, _, usage in states if usage.tokens or usage.cost != 0), NOTHING)
        todo = counts["running"] + counts["queued"]
        now = time.monotonic()
        since, todo_then = self._begun = self._begun or (now, todo)
        left = (now - since) / (todo_then - todo) * todo if 0 < todo < todo_then else None
        why = next((reason for status, reason, _ in states if status == "paused"), None)
        return BatchProgress(self.order.name, [status for status, _, _ in states], usage, left, why)

    def stop(self) -> None:
        self._on_each(commands.stop)

    def stoppable(self) -> contextlib.AbstractContextManager[None]:
        return on_interrupt(self.stop)
