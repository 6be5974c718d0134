"""Chooses the names and the owning notebooks of moved sessions in the target journal."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from .._core import events as e
from .._core.catalog import Catalog, SessionEntry
from .._core.errors import InvalidInput, listing
from .incoming import free_name
from .move_source import Cargo


@dataclass(frozen=True)
class Homes:
    """Translates names between a notebook's own journal file and a shared server.

    Everything in a file belongs to its notebook. On a server, a notebook's default sessions and
    processes are marked with the notebook's identifier, its "home".
    """

    joining: str | None = None
    """The notebook whose sessions move from its file to a server."""
    leaving: str | None = None
    """The notebook whose sessions move from a server to its file."""

    def of_process(self, home: str | None) -> str | None:
        return self.joining if home in (None, self.leaving) else home

    def name(self, name: str, agents: Collection[str]) -> str:
        if self.joining and re.sub(r"~\d+$", "", name) in agents:
            return f"{self.joining}/{name}"
        return name.removeprefix(f"{self.leaving}/") if self.leaving else name


class Names:
    def __init__(
        self,
        catalog: Catalog,
        cargo: Cargo,
        new_records: list[e.Record],
        homes: Homes,
        *,
        rename: bool,
    ) -> None:
        self.by_session: dict[str, str] = {}
        self.changed: list[tuple[str, str]] = []
        """For each renamed session, the name that was already taken and the new name."""
        naming = {
            r.stream
            for r in new_records
            if isinstance(r.event, e.SessionCreated | e.SessionRenamed)
        }
        freed = naming | {r.stream for r in new_records if isinstance(r.event, e.SessionArchived)}
        taken = {name for name, entry in catalog.names.items() if entry.id not in freed}
        entries = [entry for entry in cargo.entries.values() if entry.id in naming]
        wanted = {entry.id: homes.name(entry.name, cargo.agents) for entry in entries}
        displaced = []
        for entry in sorted(
            entries, key=lambda entry: (entry.archived, _has_generated_name(entry))
        ):
            if wanted[entry.id] in taken:
                displaced.append(entry)
            else:
                self.by_session[entry.id] = wanted[entry.id]
                taken.add(wanted[entry.id])
        clashes = [wanted[x.id] for x in displaced if not (x.archived or _has_generated_name(x))]
        if clashes and not rename:
            raise InvalidInput(
                f"There is already a session named {listing(clashes)} there. Archive that one, or "
                "pass --rename. Cells that use the name would not find a renamed session."
            )
        for entry in displaced:
            name = self.by_session[entry.id] = free_name(wanted[entry.id], "moved", taken)
            taken.add(name)
            if not entry.archived:
                self.changed.append((wanted[entry.id], name))


def _has_generated_name(entry: SessionEntry) -> bool:
    """Whether the session's name was generated, so that no cell finds the session by name."""
    is_fork = entry.created.cause == "fork" and re.search(r"-(fork|rerun)-\d+", entry.name)
    return bool(entry.created.cause in ("run", "child") or entry.old_line_of or is_fork)
