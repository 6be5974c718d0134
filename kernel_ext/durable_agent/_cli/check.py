"""`durable-agent check`: its report, and its two remedies."""

from pathlib import Path

import click

from .._api.journal import Journal
from .._core.data import visible
from .._core.errors import InvalidInput
from .._runtime import checkup
from .._store.address import Address

MOST_SHOWN = 20


def check(path: Address, *, salvage: Path | None, accept: bool) -> bool:
    """Returns whether the journal is sound."""
    if not isinstance(path, Path):
        raise InvalidInput("check reads files.")
    if not path.exists():
        click.echo(f"There is no journal {path.name} yet.")
        return True
    if accept:
        Journal(path, accept=True).close()
    found = checkup.check(path)
    problems = [f"It {found.missing}."] * bool(found.missing) + found.problems
    held = f"{len(found.rows):,} rows in {len(found.sessions):,} sessions"
    if problems:
        click.echo(f"{path.name} is not sound, and was not changed:")
        for problem in problems[:MOST_SHOWN]:
            click.echo(f"  {visible(problem)}")
        if len(problems) > MOST_SHOWN:
            click.echo(f"  … and {len(problems) - MOST_SHOWN:,} more problems.")
    else:
        click.echo(f"{path.name} is sound: {held}, with every checksum and guarantee in order.")
    if salvage:
        checkup.salvage(found, salvage)
        Journal(salvage, accept=True).close()
        click.echo(f"Wrote {held} to {salvage}. Its unfinished runs are paused.")
    elif problems:
        remedy = "--salvage OUT writes them to a new file"
        remedy = remedy if found.problems else "--accept goes on with them, with runs paused"
        click.echo(f"{held} are readable. {remedy}.")
    return not problems
