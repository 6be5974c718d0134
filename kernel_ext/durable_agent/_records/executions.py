"""Which statements a kernel ran, by their hashes, and which of its values have snapshots."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ValidationError

from . import folder


class RanStatement(BaseModel):
    digest: str
    binds: list[str] = []
    """By these, its new version is found after an edit."""
    agents: list[str] = []
    """The names of the agents and workflows that it built or changed."""
    variables: list[str] = []
    """The environment variables that it may have set."""


class SavedValue(BaseModel):
    digest: str
    needs: list[str] = []
    """The notebook's classes and functions that it refers to."""


class KernelRecord(BaseModel):
    statements: list[RanStatement] = []
    values: dict[str, SavedValue] = {}
    unsafe: list[str] = []
    """The variables that held unsafe tools and tasks."""
    journal: str = ""
    """Where it is, since the copies of a journal keep their records together."""


class KernelRecords:
    """Those of one journal, each under a key that its kernel's process gives."""

    def __init__(self, journal_folder: Path) -> None:
        self._folder = journal_folder / "kernels"

    def load(self, key: str) -> KernelRecord | None:
        found = folder.load(self._folder / key)
        with contextlib.suppress(ValidationError):
            return KernelRecord.model_validate(found) if found else None
        return None

    def save(self, key: str, record: KernelRecord) -> None:
        fields = dict.fromkeys(KernelRecord.model_fields) | record.model_dump(exclude_defaults=True)
        folder.update(self._folder / key, **fields)

    def keep_only(self, keys: Collection[str], journal: str) -> list[KernelRecord]:
        """And those of the journal's other copies. Returns all that are kept."""
        kept = []
        with contextlib.suppress(OSError):
            for path in list(self._folder.glob("[!.]*")):
                record = self.load(path.name)
                place = record.journal if record else ""
                is_of_a_copy = place not in ("", journal) and os.path.exists(place)  # noqa: PTH110
                if record and (path.name in keys or is_of_a_copy):
                    kept.append(record)
                else:
                    path.unlink(missing_ok=True)
        return kept
