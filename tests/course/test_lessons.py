"""Every lesson under nbclient, through its real kills, with three answers to each exercise."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from durable_agent._course import exercises, marking
from support.lessons import exercise_in, lesson, solutions
from support.wrong_answers import MISTAKES

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

KILLS = {1: 2, 2: 2, 3: 3, 4: 1, 5: 2, 6: 0, 7: 1, 8: 2, 9: 1}

# What each experiment measures, and then whatever else the prose goes on to claim.
FINDINGS = {
    1: "measured == [[4, 1], [6, 2], [4, 1]]",
    2: "measured == [[2, 1], ['interrupted', 0]]",
    3: "measured == [[0, 1], [2]] and story(before) == story(after)"
    " and {tool for point in report.failures for tool in point.tools} == {'track'}"
    " and not report.ok and len(world.bank.charges('3005')) == 1",
    4: "measured == [[1, 0], [2, 1], [1, 1]] and other.status == 'waiting'",
    5: "measured == [[10, 20], [2, 10], [20, 0]]",
    6: "measured == [[1, 0], ['waiting', 1], [True, False, 0]] and other.steps[4].name == 'email'",
    7: "measured == [[2, 1], [False, True]]"
    " and 'The door code is 4711.' in [run.output for run in later.runs]",
    8: "measured[0] == [1501] and measured[1][0] < AT_ONCE and durable.calls < plain.calls"
    " and [run.status for run in batch.runs] == ['done'] * 1000",
    9: "measured == [[True] * 4] and answer.choices[0].message.content",
}
NOTE_FINDINGS = """
measured, shown = [], lesson.compare
lesson.compare = lambda guess, **found: measured.append([*found.values()]) or shown(guess, **found)
"""


def with_three_answers(number):
    notebook, cells = lesson(number), []
    for cell in notebook.cells:
        cells.append(cell)
        if "lesson = Lesson(" in cell.source:
            cells.append(new_code_cell(NOTE_FINDINGS))
        if name := exercise_in(cell):
            right, (old, new, _) = solutions(number)[name], MISTAKES[name]
            assert right.count(old) == 1, name
            cells += [new_code_cell(right.replace(old, new)), new_code_cell(right)]
    notebook.cells = [*cells, new_code_cell(f"assert {FINDINGS[number]}, measured")]
    return notebook


@pytest.mark.parametrize("number", exercises.LESSONS)
def test_lesson_shows_what_it_claims_and_only_solutions_pass(number, tmp_path, server):
    nbformat.write(with_three_answers(number), tmp_path / "lesson.ipynb")
    marks = marking.mark(tmp_path / "lesson.ipynb", timeout=180)
    assert (marks.errors, marks.kills) == ([], KILLS[number])
    assert [*exercises.of_lesson(number)] == [*solutions(number)]
    for name in solutions(number):
        starter, wrong, right = (problem for each, problem in marks.checks if each == name)
        assert starter and right is None, (name, right)
        assert MISTAKES[name][2] in (wrong or "It passed."), name
    assert server.count == 0
    assert [path.name for path in tmp_path.iterdir()] == ["lesson.ipynb"]
