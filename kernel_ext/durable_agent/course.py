"""What the lessons use. docs/teaching.md describes them."""

from ._course.explorer import CrashExplorer
from ._course.lesson import Lesson

__all__ = ["CrashExplorer", "Lesson"]
