"""Wakes sessions at given times, with one timer however many are asleep."""

import heapq
import math
import time
from collections.abc import Callable, Collection

from .commit_loop import CommitLoop

LONGEST = 30.0
"""The most seconds between two checks of the clock. A timer stops while a laptop sleeps."""


class Timers:
    def __init__(
        self, loop: CommitLoop, clock: Callable[[], float], wake: Callable[[str], None]
    ) -> None:
        self._loop, self._clock, self._wake = loop, clock, wake
        self._set: set[tuple[float, str]] = set()
        self._heap: list[tuple[float, str]] = []
        self._armed = math.inf

    def set(self, session: str, when: float) -> None:
        if (when, session) not in self._set:
            self._set.add((when, session))
            heapq.heappush(self._heap, (when, session))
            self._arm()

    def take(self, sessions: Collection[str]) -> list[float]:
        """Remove these sessions' wake-up times and return them, earliest first.

        The caller is then responsible for waking the sessions.
        """
        taken = {timer for timer in self._set if timer[1] in sessions}
        if taken:
            self._set -= taken
            self._heap = sorted(self._set)
        return sorted(when for when, _ in taken)

    def clear(self) -> None:
        self._set, self._heap, self._armed = set(), [], math.inf

    def _arm(self) -> None:
        delay = min(self._heap[0][0] - self._clock(), LONGEST) if self._heap else math.inf
        if (at := time.monotonic() + delay) < self._armed - 0.001:
            self._armed = at
            self._loop.later(delay, lambda: self._fire(at))

    def _fire(self, armed: float) -> None:
        if armed != self._armed:
            return  # a timer with an earlier time has replaced this one
        now = self._clock()
        due: list[str] = []
        self._armed = math.inf
        while self._heap and self._heap[0][0] <= now:
            self._set.discard(timer := heapq.heappop(self._heap))
            due.append(timer[1])
        if due:
            self._loop.post(lambda: [*map(self._wake, due)])
        self._arm()
