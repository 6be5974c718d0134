"""Paces the items of batches: how many go at once, what they may spend, and rate limits."""

import math
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._core import events as e
from ..._core.state import Run, SessionState, Step
from ..._core.usage import Usage
from ..._runtime.ledger import Ledger
from ..children import ownership


class Result(NamedTuple):
    """All that a batch needs of an item that is over, so that its steps need not stay in memory."""

    status: str
    usage: Usage


@dataclass(eq=False)
class BatchLimiter:
    config: e.BatchConfigured
    active: set[str] = field(default_factory=set)
    begun: dict[str, None] = field(default_factory=dict)
    fresh: dict[str, None] = field(default_factory=dict)
    """Those that wait for a place. The ones that have begun go first."""
    costs: dict[str, float | None] = field(default_factory=dict)
    cost: float = 0
    unpriced: int = 0
    changed: bool = False
    calls: set[str] = field(default_factory=set)
    width: float = math.inf
    """How many model calls may be in flight. It halves at a rate limit, and grows back."""
    quiet_until: float = 0
    throttled: dict[str, None] = field(default_factory=dict)

    @property
    def halt(self) -> str | None:
        """Why no more is spent."""
        budget = self.config.cost_budget
        if self.changed:
            return "Its agent or workflow has changed since the batch began. Call map() again."
        if budget is not None and self.unpriced:
            return (
                "The price of one of the batch's calls is unknown, so cost_budget cannot be kept. "
                "Call map() again without it."
            )
        if budget is not None and self.cost >= budget:
            return (
                f"The batch has cost ${self.cost:.4g}, and cost_budget is ${budget:g}. "
                "Call map() again with a higher one."
            )
        return None

    def count(self, session: str, cost: float | None) -> None:
        before, self.costs[session] = self.costs.get(session, 0), cost
        self.cost += (cost or 0) - (before or 0)
        self.unpriced += (cost is None) - (before is None)


class Batches:
    def __init__(
        self, ledger: Ledger, running: Container[str], wake: Callable[[str], None]
    ) -> None:
        self._ledger, self._flights, self._wake = ledger, running, wake
        self._paces: dict[int, BatchLimiter] = {}
        self._results: dict[str, Result] = {}

    def forget(self) -> None:
        """Every driven session is about to be looked at again, and takes its place anew."""
        self._paces, self._results = {}, {}

    def recount(self, sessions: Iterable[str]) -> None:
        """Another process has written to these."""
        for session in [*sessions] if self._paces or self._results else ():
            self._results.pop(session, None)
            limiter = self._paces.get(id(self._ledger.catalog.batches.get(session)))
            if limiter and limiter.config.cost_budget is not None:
                limiter.count(session, self.results([session])[0].usage.cost)

    def item_of(
        self, state: SessionState, run: Run
    ) -> tuple[BatchLimiter, SessionState, Run] | None:
        """The item that a run is, or works for."""
        configs = self._ledger.catalog.batches
        if not configs:
            return None
        for home, each in [
            (state, run),
            *(p[:2] for p in ownership.owners(self._ledger, state, run)),
        ]:
            if (config := configs.get(home.id)) and each.id == next(iter(home.runs)):
                return self._pace(config), home, each
        return None

    def _pace(self, config: e.BatchConfigured) -> BatchLimiter:
        if id(config) not in self._paces:
            limiter = BatchLimiter(config)
            if config.cost_budget is not None:
                known = [s for s in config.sessions if s in self._ledger.catalog.sessions]
                for session, result in zip(known, self.results(known), strict=True):
                    limiter.count(session, result.usage.cost)
            self._paces[id(config)] = limiter
        return self._paces[id(config)]

    def results(self, sessions: Iterable[str]) -> list[Result]:
        ledger, sessions = self._ledger, list(sessions)
        missing = [s for s in sessions if s not in self._results or ledger.entry(s).unfinished]
        ledger.load(missing)
        found = {session: self._look_at(ledger.state_of(session)) for session in missing}
        return [found.get(session) or self._results[session] for session in sessions]

    def _look_at(self, state: SessionState) -> Result:
        run = next(iter(state.runs.values()))
        result = Result(run.status, ownership.usage_of(self._ledger, state, run))
        if run.over:
            self._results[state.id] = result
        else:
            self._results.pop(state.id, None)
        return result

    def regroup(self, config: e.BatchConfigured) -> None:
        """These items now go at the pace of this batch, and those under way keep their places."""
        members, new = {*config.sessions}, self._pace(config)
        for key, old in list(self._paces.items()):
            if old is not new:
                new.active |= old.active & members
                old.active -= members
                old.begun = {s: None for s in old.begun if s not in members}
                old.fresh = {s: None for s in old.fresh if s not in members}
                if members.issuperset(old.config.sessions):
                    del self._paces[key]
        new.changed = False

    def enter(self, limiter: BatchLimiter, state: SessionState, run: Run) -> bool:
        """Take a place for an item, or else queue it."""
        if run.ended or run.paused:
            return True  # nothing will start
        if state.id not in limiter.active:
            is_barred = limiter.changed or (not run.steps and (limiter.halt or limiter.begun))
            if is_barred or len(limiter.active) >= limiter.config.concurrency:
                (limiter.begun if run.steps else limiter.fresh)[state.id] = None
                return False
            limiter.active.add(state.id)
            limiter.begun.pop(state.id, None)
            limiter.fresh.pop(state.id, None)
        return not limiter.changed

    def leave(self, limiter: BatchLimiter, session: str) -> None:
        limiter.active.discard(session)
        limiter.begun.pop(session, None)
        limiter.fresh.pop(session, None)

    def admit(self) -> bool:
        """Wake one session that there is room for now. Returns whether there was one."""
        for limiter in self._paces.values():
            room = len(limiter.active) < limiter.config.concurrency and not limiter.changed
            queue = room and (limiter.begun or (not limiter.halt and limiter.fresh))
            if limiter.throttled and self._has_width(limiter):
                queue = limiter.throttled
            if queue:
                del queue[session := next(iter(queue))]
                self._wake(session)
                return True
        return False

    def _has_width(self, limiter: BatchLimiter) -> bool:
        limiter.calls = {step for step in limiter.calls if step in self._flights}
        return len(limiter.calls) < limiter.width

    def observe(
        self, limiter: BatchLimiter, item: tuple[SessionState, Run], run: Run, now: float
    ) -> None:
        """Take in what an item has spent, and any rate limit that one of its runs has met."""
        if limiter.config.cost_budget is not None:
            limiter.count(item[0].id, ownership.usage_of(self._ledger, *item).cost)
        for step in run.open.values() if not run.flow else ():
            until = step.failure and step.failure.trouble == "overloaded" and step.failure.retry_at
            if until and until > max(now, limiter.quiet_until):
                if now >= limiter.quiet_until:
                    limiter.width = max(min(limiter.width, limiter.config.concurrency) / 2, 1)
                limiter.quiet_until = until

    def may_call(self, limiter: BatchLimiter, session: str, step: Step) -> bool:
        if not self._has_width(limiter):
            limiter.throttled[session] = None
            return False
        limiter.calls.add(step.id)
        limiter.width += 0.25 / limiter.width
        return True
