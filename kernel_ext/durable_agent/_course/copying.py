"""Copy the course's notebooks from the package to a student's folder."""

from collections.abc import Iterator
from pathlib import Path

from .._core.errors import InvalidInput


def source() -> Path:
    """The folder of the lessons: beside this module in a wheel, or in `notebooks/` in a clone."""
    packed = Path(__file__).with_name("lessons")
    return packed if packed.is_dir() else Path(__file__).parents[3] / "notebooks" / "course"


def copy_lessons(folder: Path, *, solutions: bool) -> Iterator[tuple[Path, bool]]:
    """Yield each target file, and whether it was written. Existing files are not overwritten."""
    patterns = ["README.md", "*.ipynb"]
    if solutions:
        patterns.append("solutions/*.md")
    for original in (path for pattern in patterns for path in sorted(source().glob(pattern))):
        target = folder / original.relative_to(source())
        content = original.read_bytes()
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
        path.unlink()  # a partial file would later be kept as if it were the student's work
        raise
    return True
