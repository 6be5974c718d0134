"""A per-user record of the effects that each copy of a journal has begun, read by other copies.

Copies find each other by the journal's id. Every copy has its original's id, including one that was
made with `cp` or restored from a backup.
"""

import contextlib
import json
import os
from pathlib import Path

from ..._core.data import digest
from ..._core.events import EffectBegun
from ..._records import folder

_FIELDS = ("tool", "step", "step_id", "session", "family", "run", "request")

Found = list[tuple[str, EffectBegun]]
"""Each effect with the path of the copy that began it."""


class SharedEffects:
    def __init__(self, journal_id: str, path: Path) -> None:
        self.key = journal_id, path
        self._folder, self._path = folder.place("effects", journal_id), path
        self._own = self._folder / digest(str(path))
        self._read: dict[str, int] = {}
        """The number of bytes already read from each file."""
        self._others: dict[tuple[str, str], Found] = {}
        """The effects of other copies, by (tool, family) and by (tool, request)."""

    def announce(self, effect: EffectBegun) -> None:
        """Record an effect before its intent is committed, so it may never actually begin."""
        line = json.dumps([str(self._path), *(getattr(effect, name) for name in _FIELDS)])
        with contextlib.suppress(OSError):
            if not self._own.exists():
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._own.open("a") as file:
                file.write(f"\n{line}\n")  # a kill may have cut the last line short

    def in_copies(self, tool: str, family: str, request: str) -> Found:
        with contextlib.suppress(OSError):
            for name in os.listdir(self._folder):  # noqa: PTH208
                if name != self._own.name:
                    self._catch_up(name)
        return self._others.get((tool, family), []) + self._others.get((tool, request), [])

    def _catch_up(self, name: str) -> None:
        with (self._folder / name).open("rb") as file:
            file.seek(self._read.get(name, 0))
            whole, end, _ = file.read().rpartition(b"\n")
        self._read[name] = self._read.get(name, 0) + len(whole + end)
        for line in filter(None, whole.split(b"\n")):
            with contextlib.suppress(ValueError):
                place, *values = json.loads(line)
                effect = EffectBegun(**dict(zip(_FIELDS, values, strict=True)))
                for group in (effect.family, effect.request):
                    self._others.setdefault((effect.tool, group), []).append((place, effect))
