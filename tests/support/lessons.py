"""The course's notebooks, and their worked solutions."""

import re
from pathlib import Path

import nbformat

COURSE = Path(__file__).parents[2] / "notebooks" / "course"


def lesson(number):
    [path] = COURSE.glob(f"0{number}-*.ipynb")
    return nbformat.read(path, 4)


def solutions(number):
    [path] = COURSE.glob(f"solutions/0{number}-*.md")
    block = r"(?s)## Exercise (\d\.\d)\n.*?```python\n(.*?)\n```"
    return dict(re.findall(block, path.read_text("utf-8")))


def exercise_in(cell):
    found = re.fullmatch(r"exercise-(\d)-(\d)", cell.id)
    return found and ".".join(found.groups())
