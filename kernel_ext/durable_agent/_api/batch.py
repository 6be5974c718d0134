"""`Batch`: many runs of one agent or workflow, each in a session of its own."""

import contextlib
import copy
import dataclasses
import functools
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

from .._core import state as core
from .._core.errors import DurableAgentError, NotFinished, NotFound, WaitTimeout
from .._core.usage import NOTHING, Usage
from .._features.batches import mapping
from .._features.inputs.reviews import Review
from .._features.inputs.traces import Place
from .._inputs.tracking import after_users_code, settle
from .._runtime import commands
from .._runtime.agents import registry
from .._runtime.engine import Engine
from .._runtime.quarantine import why_in_doubt
from .._runtime.run_status import has_settled, standing
from . import host
from .batch_progress import BatchProgress
from .run import Run

T = TypeVar("T")

PART = 250
"""The number of items that are read from the journal at a time."""
_COLUMNS = ("status", "input_tokens", "output_tokens", "cost", "reason", "stale", "session")


def _parts(count: int) -> Iterator[slice]:
    return (slice(start, start + PART) for start in range(0, count, PART))


class Batch:
    """The runs that one call of `map()` started. They continue in the background."""

    def __init__(self, engine: Engine, order: mapping.Order, index: Any) -> None:
        self._engine, self._order, self._index = engine, order, index
        self._placed: list[mapping.Placed] = []
        self._places: list[Place] = []
        self._begun: tuple[float, int] | None = None
        after_users_code()
        review = Review(engine, order.agent, is_batch=True)
        stored = engine.loop.read(lambda: mapping.stored_places(engine, order))
        for part in _parts(len(stored)):  # a large batch is never all in memory
            review.look_at(stored[part])
        with self._stoppable():
            review.carry_out(lambda: self._take(mapping.submit(engine, order, review)))
            self._progress()
            host.current().show_batch(self)

    def _take(self, placed: list[mapping.Placed]) -> None:
        self._placed, self._places = placed, [each.place for each in placed]

    @property
    def name(self) -> str:
        return self._order.name

    @property
    def runs(self) -> list[Run]:
        """One run for each item, in the order of the input."""
        return [
            Run(self._engine, *place, self._order.agent, reused=reused, stale=is_kept or lost)
            for place, reused, is_kept, lost in self._placed
        ]

    @property
    def usage(self) -> Usage:
        """The total usage of all items, including items that were reused from the journal."""
        return self._progress().usage

    def __len__(self) -> int:
        return len(self._places)

    def _on_each(self, command: Callable[[Engine, core.SessionState, core.Run], None]) -> None:
        def on_each() -> None:
            for state, run in mapping.unfinished(self._engine, self._places):
                command(self._engine, state, run)
                self._engine.scheduler.wake(state.id)

        self._engine.loop.call(on_each)

    def pause(self) -> None:
        """Start no new calls until `resume()`. Running calls finish and are recorded."""
        self._on_each(commands.pause)

    def resume(self) -> Self:
        """Continue the paused items. Returns immediately."""
        self._begun = None
        self._on_each(lambda *item: None if item[2].ended else commands.resume(*item))
        return self

    def cancel(self) -> None:
        """Cancel every item that has not ended."""
        self._on_each(lambda *item: None if item[2].ended else commands.cancel(*item))

    def retry_failed(self) -> Self:
        """Continue the failed items with the agent's current definition. Returns immediately."""
        order = dataclasses.replace(self._order, agent=registry.current(self._order.agent))
        review = Review(self._engine, order.agent, is_batch=True)

        def retry() -> None:
            places = mapping.retry_failed(self._engine, order, review, self._places)
            self._take(
                [each._replace(place=p) for each, p in zip(self._placed, places, strict=True)]
            )
            self._order = order

        self._begun = None
        after_users_code()
        review.carry_out(retry)
        return self

    def wait(self, timeout: float | None = None) -> Self:
        """Block until every item has ended, is paused, needs a person, or is in a long sleep.

        A failed item does not raise an error here. Raises `TimeoutError` after `timeout` seconds.
        Raises `NotFinished` if items were paused because the journal was restored to an earlier
        state, or was last written by another user.
        """
        engine, here = self._engine, host.current()
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        left: deque[Place] = deque()

        def is_settled(place: Place) -> bool:
            found = mapping.unfinished(engine, [place])
            return not found or has_settled(engine, *found[0])

        def ready() -> bool:
            while left and is_settled(left[-1]):
                left.pop()
            if not left:  # check all again: an item that was waiting may have been approved
                left.extend(place for place in self._places if not is_settled(place))
            return not left

        with self._stoppable():
            try:
                while not engine.wait_for(None, ready, min(deadline - time.monotonic(), 0.5)):
                    if time.monotonic() >= deadline:
                        raise WaitTimeout(f"After {timeout:g} s, {self._progress().text}.")
                    here.waiting_for_batch(self, over=False)
            finally:
                here.waiting_for_batch(self, over=True)
        settle()

        def quarantine_reason() -> str | None:
            reasons = (why_in_doubt(run) for _, run in mapping.unfinished(engine, self._places))
            return next(filter(None, reasons), None)

        if why := engine.loop.read(quarantine_reason):
            raise NotFinished(why)
        return self

    def df(self) -> Any:
        """Return a pandas data frame with one row for each item, and the index of the input.

        The columns include the status, the answer (or one column for each of its fields) and the
        usage.
        """
        try:
            import pandas
        except ImportError:
            raise DurableAgentError("df() needs pandas. Run `pip install pandas`.") from None
        after_users_code()
        review = Review(self._engine, registry.current(self._order.agent), is_batch=True)
        rows = self._in_parts(self._rows)
        findings = (f for part in _parts(len(self)) for f in review.look_at(self._places[part]))
        for row, found, each in zip(rows, findings, self._placed, strict=True):
            row["stale"] = row["status"] == "done" and bool(found.changed or each.lost)
        answers = [row.pop("output") for row in rows]
        fields = [answer for answer in answers if answer is not None]
        if fields and all(isinstance(answer, dict) for answer in fields):
            names = dict.fromkeys(name for answer in fields for name in answer)
            columns = {
                f"output_{name}" if name in _COLUMNS else name: [
                    (a or {}).get(name) for a in answers
                ]
                for name in names
            }
        else:
            columns = {"output": answers}
        facts = {name: [row[name] for row in rows] for name in _COLUMNS}
        return pandas.DataFrame({"status": facts["status"], **columns, **facts}, index=self._index)

    def _in_parts(self, question: Callable[[list[Place]], list[T]]) -> list[T]:
        asked = (functools.partial(question, self._places[p]) for p in _parts(len(self)))
        return [answer for part in asked for answer in self._engine.loop.read(part)]

    def _rows(self, places: list[Place]) -> list[dict[str, Any]]:
        engine = self._engine
        sessions = [session for session, _ in places]
        rows = []
        engine.ledger.load(sessions)
        for place, result in zip(places, engine.scheduler.batches.results(sessions), strict=True):
            state, run = engine.locate(*place)
            now = standing(engine, state, run)
            rows.append(
                {
                    "status": now.status,
                    "output": copy.deepcopy(run.output),
                    **dataclasses.asdict(result.usage),
                    "reason": now.reason,
                    "session": engine.ledger.entry(state.id).name,
                }
            )
        return rows

    def _states(self, places: list[Place]) -> list[tuple[str, str | None, Usage]]:
        engine = self._engine
        results = engine.scheduler.batches.results(session for session, _ in places)
        found = []
        for place, result in zip(places, results, strict=True):
            unfinished = mapping.unfinished(engine, [place])
            now = standing(engine, *unfinished[0]) if unfinished else None
            status, reason = (now.status, now.reason) if now else (result.status, None)
            found.append((status, reason, result.usage))
        return found

    def _progress(self) -> BatchProgress:
        states = self._in_parts(self._states)
        counts = Counter(status for status, _, _ in states)
        usage = sum((usage for _, _, usage in states if usage.tokens or usage.cost != 0), NOTHING)
        todo = counts["running"] + counts["queued"]
        now = time.monotonic()
        since, todo_then = self._begun = self._begun or (now, todo)
        left = (now - since) / (todo_then - todo) * todo if 0 < todo < todo_then else None
        why = next((reason for status, reason, _ in states if status == "paused"), None)
        return BatchProgress(self.name, [status for status, _, _ in states], usage, left, why)

    def _stop(self) -> None:
        self._on_each(commands.stop)

    @contextlib.contextmanager
    def _stoppable(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._stop()
            raise

    def __repr__(self) -> str:
        try:
            return f"<Batch {self._progress().text}>"
        except NotFound:
            return "<Batch that is no longer in the journal>"

    def _ipython_display_(self) -> None:
        host.current().display(self)
