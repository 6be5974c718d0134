"""An in-memory copy of all the commits in a `Store`."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence

from ..rows import Row
from . import entries
from .entries import Entry


class History:
    def __init__(self, journal: str | None = None, purges: int = 0) -> None:
        self.journal, self.purges = journal or secrets.token_hex(8), purges
        self.commits: list[Sequence[Row]] = []
        self.rows: list[Row] = []
        self.streams: dict[str, list[Row]] = {}
        self.values: dict[str, str] = {}
        self.last: list[str] = []
        """The last entry, if any. A store that still has it also has all earlier entries."""

    @property
    def last_number(self) -> int:
        return len(self.commits) - len(self.last)

    def draft(self, rows: Sequence[Row]) -> tuple[Entry, str]:
        entry = Entry(self.journal, self.purges, len(self.commits), rows)
        return entry, entries.write(entry, self.values)

    def is_next(self, entry: Entry) -> bool:
        is_ours = (entry.journal, entry.purges) == (self.journal, self.purges) or not self.commits
        return is_ours and entry.number == len(self.commits)

    def add(self, entry: Entry, text: str) -> None:
        self.journal, self.purges, self.last = entry.journal, entry.purges, [text]
        self.commits.append(entry.rows)
        self.rows += entry.rows
        for row in entry.rows:
            self.streams.setdefault(row.stream, []).append(row)
            if row.hash and row.value:
                self.values.setdefault(row.hash, row.value)

    def without(self, keep_upto: Mapping[str, int], effects: Sequence[str]) -> Iterator[list[Row]]:
        """The commits that remain after `Log.erase`."""
        sessions = set(effects)

        def stays(row: Row) -> bool:
            if row.type == "effect.begun" and json.loads(row.data)["session"] in sessions:
                return False
            upto = keep_upto.get(row.stream, row.seq)
            return row.seq <= upto or (upto > 0 and row.type == "session.archived")

        return filter(None, ([*filter(stays, rows)] for rows in self.commits))
