"""Copies the course out of the package."""

from collections.abc import Iterator
from pathlib import Path

from .._core.errors import InvalidInput


def source() -> Path:
    """A wheel has the lessons here, and a clone has them in `notebooks/`."""
    packed = Path(__file__).with_name("lessons")
    return packed if packed.is_dir() else Path(__file__).parents[3] / "notebooks" / "course"


def copy_lessons(folder: Path, *, solutions: bool) -> Iterator[tuple[Path, bool]]:
    """Gives each file, and whether it was written. One that is there already is left alone."""
    patterns = ["README.md", "*.ipynb", *["solutions/*.md"] * solutions]
    for original in (path for pattern in patterns for path in sorted(source().glob(pattern))):
        target, content = folder / original.relative_to(source()), original.read_bytes()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            is_new = _create(target, content)
        except OSError as error:
            why = f"{error.strerror}. Choose a folder that you can write to."
            raise InvalidInput(f"{target} cannot be written: {why}") from None
        yield target, is_new


def _create(path: Path, content: bytes) -> bool:
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()  # or half a lesson would pass for a student's work
        raise
    return True
