"""What TARGET stands for: a notebook's journals, or one journal."""

from dataclasses import dataclass
from pathlib import Path

from .._api import host
from .._core.errors import NotFound
from .._records.notebooks import NotebookRecord


@dataclass(frozen=True)
class Target:
    typed: str

    @property
    def notebook(self) -> Path | None:
        path = Path(self.typed).expanduser().absolute()
        return path if path.suffix.lower() == ".ipynb" else None

    def journals(self) -> list[Path]:
        """Worked out anew each time, since a kernel may have just recorded another."""
        path = self.notebook or host.resolve(self.typed)
        if not path.exists():
            raise NotFound(f"There is no file {self.typed}. Give a notebook or a journal.")
        if self.notebook is None:
            return [path]
        named = host.journal_from_environment()
        return [named] if named else NotebookRecord(path).journals
