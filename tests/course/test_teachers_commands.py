"""`durable-agent lessons` and `durable-agent mark`."""

import json
from pathlib import Path

import nbformat
import pytest

from support.command import cli
from support.lessons import COURSE, exercise_in, lesson, solutions
from support.unattended import write_notebook

pytestmark = pytest.mark.slow

BEGIN = "from durable_agent.course import Lesson\nlesson = Lesson(1, model='paid-for')"


def test_lessons_are_copied_and_a_students_work_is_never_overwritten():
    cli("lessons", "my course")
    copies = sorted(Path("my course").iterdir())
    assert [path.name for path in copies] == sorted(p.name for p in COURSE.glob("*.*[bd]"))
    assert len(copies) == 10
    copies[0].write_text("my work")
    copies[1].unlink()

    printed = cli("lessons", "my course", "--solutions")
    assert f"Kept your {copies[0]}" in printed and copies[0].read_text() == "my work"
    assert copies[1].read_bytes() == (COURSE / copies[1].name).read_bytes()
    assert len([*Path("my course/solutions").iterdir()]) == 9
    assert "cannot be written" in cli("lessons", "my course/README.md/x", status=1)


def test_mark_reports_each_notebook_whatever_is_wrong_with_the_others(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-teachers-key")
    Path("in/a").mkdir(parents=True)
    partly = lesson(6)
    for cell in partly.cells:
        if exercise_in(cell) in ("6.1", "6.3"):
            cell.source = solutions(6)[exercise_in(cell)]
    Path("in/a/6.ipynb").write_text(nbformat.writes(partly), "utf-8-sig", newline="\r\n")
    Path("in/b.ipynb").write_text("{half")
    write_notebook(Path("in/c.ipynb"), "open('ran', 'w')")
    write_notebook(
        Path("in/d.ipynb"),
        BEGIN,
        "import os; assert 'OPENAI_API_KEY' not in os.environ",
        "lesson.reset(); lesson.crash('once'); lesson.ask([{'role': 'user', 'content': 'Hi'}])",
        "1 / 0",
        solutions(1)["1.3"],
    )
    before = sorted(Path().rglob("*"))

    rows = [line.split() for line in cli("mark", "in").splitlines()[2:6]]
    assert rows[0] == ["a/6.ipynb", "6", "2", "of", "3", "6.2", "0"]
    assert " ".join(rows[1]) == "b.ipynb 0 It cannot be read as a notebook."
    assert "not one of the lessons" in " ".join(rows[2])
    assert " ".join(rows[3]).startswith("d.ipynb 1 1 of 3 1.1 1.2 1 Cell 4 raised ZeroDivisionE")
    assert (sorted(Path().rglob("*")), server.count) == (before, 0)


def test_mark_gives_up_on_a_cell_that_never_ends_and_keeps_the_marks_so_far():
    write_notebook(Path("a.ipynb"), BEGIN, solutions(1)["1.3"], "while True: pass")
    printed = cli("mark", "a.ipynb", "--json", "--timeout", "8")
    [report], _ = json.JSONDecoder().raw_decode(printed)
    assert (report["passed"], report["failed"]["1.1"]) == (["1.3"], "Its check did not run.")
    assert report["errors"] == ["A cell took over 8 s, so the rest was not run."]
    Path("empty").mkdir()
    assert "There is no notebook under" in cli("mark", "empty", status=1)
    assert "no kernel named" in cli("mark", "a.ipynb", "--kernel", "nameless", status=1)
