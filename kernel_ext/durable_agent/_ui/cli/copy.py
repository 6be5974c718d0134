"""`durable-agent copy`: finds the two journals, moves the sessions and prints a report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from ..._api import host
from ..._client import client_for
from ..._core.data import visible
from ..._core.errors import InvalidInput, listing
from ..._core.figures import counted
from ..._records.journal_places import SUFFIX, notebook_beside
from ..._records.notebooks import NotebookRecord
from ..._storage.address import Address
from ..._transfer.move_target import MoveOptions
from ..._transfer.moving import Moved
from ..._transfer.naming import Homes
from ..notebook.finding import home_of
from .target import Target

MOST_SHOWN = 10


def copy(source: Target, target: Target, names: Sequence[str], rename: bool, workers: bool) -> None:
    source_journal, target_journal = _journal(source), _journal(target)
    homes = Homes(
        joining=_home(source, source_journal) if target.url else None,
        leaving=_home(target, target_journal) if source.url else None,
    )
    moved = client_for(source_journal).move_sessions(
        target_journal,
        names,
        MoveOptions(homes, rename, workers),
    )
    for line in _report(moved, target_journal):
        click.echo(visible(line))
    if moved.sessions and (homes.joining or homes.leaving):
        advice = (
            f"runs `%agent journal {target_journal}`"
            if homes.joining
            else "no longer names the URL"
        )
        click.echo(visible(f"The notebook's cells find their runs once it {advice}."))


def _journal(side: Target) -> Address:
    """The journal that an argument names. A notebook means its journal file, never a URL."""
    if side.url:
        return side.url.remote()
    if side.notebook is None:
        return host.resolve(side.typed)
    files = [journal for journal in side.journals() if isinstance(journal, Path)]
    if len(files) > 1:
        raise InvalidInput(
            f"{side.notebook.name} uses several journals: {listing(map(str, files))}. "
            "Nothing was moved. Name one of them."
        )
    return files[0] if files else NotebookRecord(side.notebook).journal


def _home(side: Target, journal: Address) -> str | None:
    notebook = side.notebook
    if notebook is None and isinstance(journal, Path) and journal.name.endswith(SUFFIX):
        notebook = notebook_beside(journal)
    if notebook is None or not notebook.exists():
        return None
    return home_of(notebook)


def _report(moved: Moved, to: Address) -> Iterator[str]:
    landing = moved.landing
    yield f"Moved {counted(len(moved.sessions), 'session')} to {to}."
    if moved.earlier:
        yield f"{counted(moved.earlier, 'session')} had moved there before."
    if moved.unasked:
        yield f"Related sessions came along: {listing(moved.unasked)}."
    if landing is None:
        return
    renamed = landing.names.changed
    for taken, given in renamed[:MOST_SHOWN]:
        yield f"The name {taken!r} was taken, so that session is now {given!r}."
    if len(renamed) > MOST_SHOWN:
        yield f"… and {len(renamed) - MOST_SHOWN:,} more were renamed in that way."
    if landing.lost_ids:
        yield f"{counted(landing.lost_ids, 'run')} lost a request_id that was taken."
    if landing.handed:
        yield f"Handed {counted(len(landing.handed), 'unfinished run')} to the workers."
    if landing.documents:
        yield f"Documents of the whole journal came along: {listing(landing.documents)}."
    for name in landing.differing:
        yield f"The document {name!r} differs between the two journals. Each keeps its own."
