"""The commands for teachers: `durable-agent lessons` and `durable-agent mark`."""

import json
from pathlib import Path

import click

from ..._api.table import Table
from ..._core.data import shorten, visible
from ..._core.errors import InvalidInput, NotFound


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--solutions", is_flag=True, help="Copy the worked solutions too.")
def lessons(folder: Path, solutions: bool) -> None:
    """Copy the course into FOLDER. A file that is there already is never overwritten."""
    from ..._course.copying import copy_lessons

    for path, is_new in copy_lessons(folder.expanduser(), solutions=solutions):
        click.echo(visible(f"{'Wrote' if is_new else 'Kept your'} {path}"))
    click.echo("To begin, run `jupyter lab` in that folder, and open the first lesson.")


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--timeout", default=300, type=click.IntRange(1), help="Seconds for each cell: 300.")
@click.option("--kernel", default="python3", metavar="NAME", help="Use this kernel.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with why each exercise failed.")
def mark(folder: Path, timeout: int, kernel: str, as_json: bool) -> None:
    """Run the notebooks under FOLDER through their kills, and list the exercises passed.

    Each runs as a copy, with a scratch journal and the scripted model. It is the students' code,
    and runs as you: there is no sandbox.
    """
    from jupyter_client.kernelspec import NoSuchKernel

    from ..._course import marking

    paths = marking.handed_in(folder)
    rows, reports = [], []
    if not paths:
        raise NotFound(f"There is no notebook under {folder}. Put the handed-in ones there.")
    for number, path in enumerate(paths, 1):
        name = str(path.relative_to(folder)) if folder.is_dir() else path.name
        click.echo(visible(f"Marking {name} ({number} of {len(paths)})"), err=True)
        try:
            marks = marking.mark(path, timeout=timeout, kernel=kernel)
        except NoSuchKernel:
            raise InvalidInput(f"There is no kernel named {kernel!r}. Use --kernel.") from None
        problems = marks.problems
        passed = [exercise for exercise, problem in problems.items() if problem is None]
        failed = {exercise: problem for exercise, problem in problems.items() if problem}
        facts = {"lesson": marks.lesson, "passed": passed, "failed": failed, "kills": marks.kills}
        reports.append({"notebook": name, **facts, "errors": marks.errors})
        score = f"{len(passed)} of {len(problems)}" if problems else None
        note = visible(shorten(" ".join(marks.errors[:1]), 200))
        rows.append((visible(name), marks.lesson, score, " ".join(failed), marks.kills, note))
    table = Table(["notebook", "lesson", "passed", "not passed", "kills", "note"], rows, most=None)
    click.echo(json.dumps(reports, indent=2) if as_json else repr(table))
