"""Wakes sessions at given times, with one timer however many are asleep."""

import heapq
import math
import time
from collections.abc import Callable, Collection

from .commit_loop import CommitLoop

LONGEST = 30.0
"""A timer stands still while a laptop sleeps, so the clock is looked at this often."""


class Timers:
    def __init__(self, loop: CommitLoop, wake: Callable[[str], None]) -> None:
        self.clock: Callable[[], float] = lambda: time.time()
        """A crash test sets it forward."""
        self._loop, self._wake = loop, wake
        self._set: set[tuple[float, str]] = set()
        self._heap: list[tuple[float, str]] = []
        self._armed = math.inf

    def set(self, session: str, when: float) -> None:
        if (when, session) not in self._set:
            self._set.add((when, session))
            heapq.heappush(self._heap, (when, session))
            self._arm()

    def take(self, sessions: Collection[str]) -> list[float]:
        """When they are to be woken, earliest first, for whoever sees to that from now on."""
        taken = {alarm for alarm in self._set if alarm[1] in sessions}
        if taken:
            self._set -= taken
            self._heap = sorted(self._set)
        return sorted(when for when, _ in taken)

    def clear(self) -> None:
        self._set, self._heap, self._armed = {*()}, [], math.inf

    def _arm(self) -> None:
        delay = min(self._heap[0][0] - self.clock(), LONGEST) if self._heap else math.inf
        if (at := time.monotonic() + delay) < self._armed - 0.001:
            self._armed = at
            self._loop.later(delay, lambda: self._ring(at))

    def _ring(self, armed: float) -> None:
        if armed != self._armed:
            return  # an earlier timer has taken its place
        now, due, self._armed = self.clock(), [], math.inf
        while self._heap and self._heap[0][0] <= now:
            self._set.discard(alarm := heapq.heappop(self._heap))
            due.append(alarm[1])
        if due:
            self._loop.post(lambda: [*map(self._wake, due)])
        self._arm()
