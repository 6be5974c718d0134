"""Mark a student's notebook by running it in a temporary folder.

The lessons kill their kernel on purpose, so the notebook is run again from the top after each kill.
"""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from . import exercises
from .lesson import MARKS_VARIABLE

MOST_KILLS = 12

_NOT_PASSED_ON = re.compile(r"OPENAI_.*|DURABLE_AGENT_.*|JPY_.*|.*(KEY|TOKEN|SECRET|PASSWORD).*")


@dataclass
class Marks:
    lesson: int | None = None
    checks: list[tuple[str, str | None]] = field(default_factory=list)
    """Each check in order, as the exercise's name and its problem, or None if it passed."""
    kills: int = 0
    errors: list[str] = field(default_factory=list)

    @property
    def problems(self) -> dict[str, str | None]:
        """The problem that each exercise's last check found, or None if that check passed."""
        names = exercises.of_lesson(self.lesson) if self.lesson else {}
        found = dict(self.checks)
        return {name: found.get(name, "Its check did not run.") for name in names}


def handed_in(folder: Path) -> list[Path]:
    found = folder.rglob("*.ipynb") if folder.is_dir() else [folder]
    return sorted(path for path in found if ".ipynb_checkpoints" not in path.parts)


def mark(path: Path, *, timeout: int, kernel: str = "python3") -> Marks:
    """Run a notebook and return its marks. Nothing is written in the notebook's folder.

    `timeout` is the limit for each cell, in seconds.
    """
    try:
        notebook = nbformat.reads(json.dumps(json.loads(path.read_bytes())), 4)
        code = [str(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    except Exception:
        return Marks(errors=["It cannot be read as a notebook."])
    named = re.search(r"(?m)^[^#\n]*\bLesson\(\s*(\d+)", "\n".join(code))
    if not (named and int(named[1]) in exercises.LESSONS):
        return Marks(errors=["It is not one of the lessons, so it was not run."])
    marks = Marks(int(named[1]))
    with tempfile.TemporaryDirectory() as scratch:
        copy, verdicts = Path(scratch, "work", "lesson.ipynb"), Path(scratch, "marks.jsonl")
        copy.parent.mkdir()
        nbformat.write(notebook, copy)
        environment = {k: v for k, v in os.environ.items() if not _NOT_PASSED_ON.fullmatch(k)}
        environment |= {MARKS_VARIABLE: str(verdicts), "JPY_SESSION_NAME": str(copy)}
        environment |= dict.fromkeys(["XDG_DATA_HOME", "IPYTHONDIR"], scratch)
        while True:
            verdicts.write_text("")
            if _gets_through(copy, environment, marks, timeout, kernel):
                break
            marks.kills += 1
            if marks.kills == MOST_KILLS:
                marks.errors = ["Its kernel dies every time."]
                break
        found = map(json.loads, verdicts.read_text("utf-8").split("\n")[:-1])
        marks.checks = [(each["exercise"], each["problem"]) for each in found]
    return marks


def _gets_through(
    path: Path, environment: dict[str, str], marks: Marks, timeout: int, kernel: str
) -> bool:
    """Run the notebook once, and record its errors in `marks`. False if the kernel died."""
    notebook: Any = nbformat.read(path, 4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update({"outputs": []})
    client = NotebookClient(
        notebook,
        kernel_name=kernel,
        timeout=timeout,
        interrupt_on_timeout=False,
        allow_errors=True,
        store_widget_state=False,
        shutdown_kernel="immediate",
        resources={"metadata": {"path": str(path.parent)}},
        extra_arguments=["--Application.log_level=ERROR"],
    )
    client.log.disabled = True  # it would log each kill, but the lessons kill on purpose
    stuck = []
    try:
        # Output from a student's programs must not appear in the table of marks.
        client.execute(env=environment, stdout=subprocess.DEVNULL)
    except DeadKernelError:
        return False
    except CellTimeoutError:
        stuck = [f"A cell took over {timeout} s, so the rest was not run."]
    marks.errors = stuck + [
        f"Cell {number} raised {output.ename}: {output.evalue}"
        for number, cell in enumerate(notebook.cells, 1)
        for output in cell.get("outputs", ())
        if output.output_type == "error"
    ]
    return True
