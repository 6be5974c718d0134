"""`durable-agent check`: its report, and its two remedies."""

from pathlib import Path

import click

from ..._api.journal import Journal
from ..._core.data import visible
from ..._runtime import verification
from ..._runtime.engine import engine_for
from ..._storage.address import Address, Url

MOST_SHOWN = 20


def check(path: Address, *, salvage: Path | None, accept: bool) -> bool:
    """Returns whether the journal is sound."""
    found = _look(path, accept)
    if found is None:
        click.echo(f"There is no journal {path.name} yet.")
        return True
    if accept and isinstance(path, Url):
        click.echo("Every unfinished run is paused. Check what it has done, then resume it.")
    problems = [f"It {found.missing}."] * bool(found.missing) + found.problems
    held = f"{len(found.rows):,} rows in {len(found.sessions):,} sessions"
    if problems:
        click.echo(f"{path.name} is not sound, and was not changed:")
        for problem in problems[:MOST_SHOWN]:
            click.echo(f"  {visible(problem)}")
        if len(problems) > MOST_SHOWN:
            click.echo(f"  … and {len(problems) - MOST_SHOWN:,} more problems.")
    else:
        sums = "checksum" if isinstance(path, Path) else "event"
        click.echo(f"{path.name} is sound: {held}, with every {sums} and guarantee in order.")
    if salvage:
        verification.salvage(found, salvage)
        Journal(salvage, accept=True).close()
        click.echo(f"Wrote {held} to {salvage}. Its unfinished runs are paused.")
    elif problems:
        remedy = "--salvage OUT writes them to a new file"
        remedy = remedy if found.problems else "--accept goes on with them, with runs paused"
        click.echo(f"{held} are readable. {remedy}.")
    return not problems


def _look(path: Address, accept: bool) -> verification.JournalReport | None:
    if isinstance(path, Url):
        if accept:
            verification.accept_restored(engine_for(path.remote()))
        return verification.check_server(path)
    if not (isinstance(path, Path) and path.exists()):
        return None
    if accept:
        Journal(path, accept=True).close()
    return verification.check(path)
