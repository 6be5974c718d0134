"""Remembers what each caller was last sent, so that the next answer holds only what has changed."""

import itertools

from ..._core.data import Json
from ..._display import models

MOST_FEEDS = 1000


class Feeds:
    def __init__(self) -> None:
        self._sent: dict[str, tuple[int, dict[str, Json]]] = {}
        self._numbers = itertools.count(1)

    def increment(self, feed: str, seq: int, picture: dict[str, Json]) -> models.Increment:
        """Return the changes since answer `seq`, or everything if that was not the last answer."""
        known_seq, known = self._sent.pop(feed, (None, {}))
        whole = known_seq != seq
        old = {} if whole else {row["key"]: row for row in known["rows"]}
        head = {
            name: value
            for name, value in picture.items()
            if name != "rows" and (whole or known.get(name) != value)
        }
        rows = [row for row in picture["rows"] if old.pop(row["key"], None) != row]
        if whole or head or rows or old:
            seq = next(self._numbers)
        self._sent[feed] = (seq, picture)
        if len(self._sent) > MOST_FEEDS:
            del self._sent[next(iter(self._sent))]
        return {"seq": seq, "whole": whole, "head": head, "rows": rows, "gone": list(old)}
