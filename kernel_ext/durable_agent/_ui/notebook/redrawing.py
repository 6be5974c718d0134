"""Redraws timelines on a thread of its own, a few times a second, so that no run waits for one."""

import logging
import threading
import time
from collections.abc import Callable

from ..._client import clients

FRAME = 0.08
TOO_FAST = 3
"""With this many commits in a frame, frames are skipped: drawing would only slow the run."""
MOST_SKIPPED = 24

Paint = Callable[[], None]


class Redrawer:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Held during a redraw, because the kernel's own thread redraws too."""
        self._due: dict[Paint, float] = {}
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def request(self, paint: Paint, delay: float = 0) -> None:
        when = time.monotonic() + delay
        with self._changed:
            if when < self._due.get(paint, float("inf")):
                self._due[paint] = when
                self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="durable-agent paint")
                self._thread.daemon = True
                self._thread.start()

    def flush(self) -> None:
        """Run all the redraws that are due, on the calling thread."""
        with self.lock:
            with self._changed:
                now = time.monotonic()
                ready = [paint for paint, when in self._due.items() if when <= now]
                for paint in ready:
                    del self._due[paint]
            for paint in ready:
                try:
                    paint()
                except Exception:
                    logging.getLogger("durable_agent").exception("A timeline could not be drawn")

    def _run(self) -> None:
        while True:
            with self._changed:
                while (wait := min(self._due.values(), default=1e12) - time.monotonic()) > 0:
                    self._changed.wait(min(wait, 3600))
            self.flush()
            for _ in range(1 + MOST_SKIPPED):
                before = _commits()
                time.sleep(FRAME)
                if _commits() - before < TOO_FAST:
                    break


def _commits() -> int:
    return sum(client.commits for client in clients())


painter = Redrawer()
