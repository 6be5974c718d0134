"""Finds the current position, in a notebook, of the cell that made a stored request."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from .data import digest
from .events import Origin

_PROMPT = re.compile(r"^\s*%%agent\b|run_cell_magic", re.MULTILINE)


@dataclass(frozen=True)
class Page:
    """The code cells of a notebook."""

    cells: Mapping[str, str] = field(default_factory=dict)
    """The sources of the code cells by id, in order."""
    is_live: bool = False
    """Whether these are the cells on screen, rather than those in the saved file."""

    @cached_property
    def _digests(self) -> list[str]:
        return [digest(source.strip()) for source in self.cells.values()]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {cell: place for place, cell in enumerate(self.cells)}

    def place_of(self, origin: Origin) -> int | None:
        """The position of the cell that made a request, or None if it is not found.

        The source is more reliable than the id, because some editors use positions as ids, or make
        new ids each time.
        """
        place = self._places.get(origin.cell or "")
        if place is not None and (self.is_live or self._digests[place] == origin.source):
            return place
        alike = [place for place, each in enumerate(self._digests) if each == origin.source]
        if alike and not (self.is_live and origin.anchor in self.cells and len(alike) > 1):
            return min(alike, key=lambda other: abs(other - (origin.place or 0)))
        return place

    def is_unchanged(self, origin: Origin) -> bool:
        return origin.source in self._digests

    def has_lost(self, origin: Origin) -> bool:
        """Whether the cell was deleted or is no longer a prompt. False for an unsaved cell."""
        place = self.place_of(origin)
        if place is None:
            return self.is_live or (origin.place is not None and bool(self.cells))
        return self.is_live and not _PROMPT.search(list(self.cells.values())[place])
