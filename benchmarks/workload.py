"""A turn: a reply that takes no time and calls one tool, which returns 1 KB of distinct prose."""

import functools
import random
import re
import threading
import time
from pydoc_data.topics import topics

PAGE = 1024


@functools.cache
def _words() -> list[str]:
    return re.findall(r"[!-~]+", " ".join(topics.values()))


def page(session: int, turn: int) -> str:
    """Phrases from Python's manual, each with a number, so that no two pages are alike."""
    dice, words = random.Random(session * 10**7 + turn), _words()
    starts = (dice.randrange(len(words) - 6) for _ in range(PAGE // 20))
    phrases = (f"{' '.join(words[at : at + 6])} {dice.randrange(10**6)}." for at in starts)
    return " ".join(phrases)[:PAGE]


class Workload:
    """The clock, the model's script and the tool, which all subjects share."""

    def __init__(self, turns: int, sessions: range, *, address: str | None = None) -> None:
        self.turns, self.sessions, self.address = turns, sessions, address
        self.pages: dict[tuple[int, int], str] = {}
        self.asked: list[tuple[int, float]] = []
        """The turn and the time of each model call."""
        self.parked = threading.Semaphore(0)

    def write_pages(self) -> None:
        self.pages = {(s, t): page(s, t) for s in self.sessions for t in range(self.turns)}

    def next_turn(self, messages: int) -> int:
        """Call this as a model call begins. After the last turn it never returns."""
        turn = messages // 2
        self.asked.append((turn, time.perf_counter()))
        if turn >= self.turns:
            self.parked.release()
            threading.Event().wait()
        return turn

    def read(self, session: int, turn: int) -> str:
        """Read one page."""
        return self.pages[session, turn]
