"""Records the hashes of the cell sources that this user has run. The text is not kept."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from .._core.data import digest
from . import folder


@dataclass(frozen=True)
class Ran:
    built_agent: bool
    variables: frozenset[str]
    """The names of the environment variables that the cell set."""
    allowed: frozenset[str]
    """Where the user allows the cell to be run automatically, although it does more than set-up."""
    at: float = 0
    """When the cell was last run."""


def _path(source: str) -> Path:
    name = digest(source.strip())
    return folder.place("sources", name[:2], name[2:])


def look_up(source: str) -> Ran | None:
    found = folder.load(_path(source))
    if found is None:
        return None
    variables, allowed = (frozenset(found.get(name, ())) for name in ("variables", "allowed"))
    return Ran("built_agent" in found, variables, allowed, found.get("at", 0))


def touch(source: str) -> None:
    folder.update(_path(source), at=time.time())


def note(
    source: str,
    *,
    built_agent: bool = False,
    variables: Collection[str] = (),
    allowed_in: str | None = None,
) -> None:
    """Add to a cell's record. Old facts are kept, since a second run finds its variables set."""
    known = look_up(source) or Ran(False, frozenset(), frozenset())
    folder.update(
        _path(source),
        built_agent=built_agent or known.built_agent,
        variables=sorted(known.variables.union(variables)),
        allowed=sorted(known.allowed.union([allowed_in] if allowed_in else [])),
    )
