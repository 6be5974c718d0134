"""What TARGET stands for: a notebook's journals, or one journal."""

from pathlib import Path

from ..._api import host
from ..._core.errors import NotFound
from ..._records.notebooks import NotebookRecord
from ..._storage.address import Address, Url, from_text, is_url, parse_url


class Target:
    def __init__(self, typed: str) -> None:
        self.url = parse_url(typed) if is_url(typed) else None
        self.typed = str(self.url or typed)
        """Without a password, since it is printed in commands."""

    @property
    def notebook(self) -> Path | None:
        path = Path(self.typed).expanduser().absolute()
        return path if path.suffix.lower() == ".ipynb" and not self.url else None

    def journals(self) -> list[Address]:
        """Worked out anew each time, since a kernel may have just recorded another."""
        notebook = self.notebook
        path = notebook or host.resolve(self.typed)
        if not path.exists():
            raise NotFound(f"There is no file {self.typed}. Give a notebook or a journal.")
        if notebook is None:
            return [path]
        named = host.journal_from_environment()
        return [named] if named else [*map(from_text, NotebookRecord(notebook).journals)]

    def direct(self) -> list[Address]:
        """For a command that no kernel carries out. It has no agents, so it only submits."""
        return [each.remote() if isinstance(each, Url) else each for each in self.journals()]
