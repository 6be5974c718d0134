"""Records the hashes of the statements that a kernel ran, and which values have snapshots."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ValidationError

from . import folder


class RanStatement(BaseModel):
    digest: str
    binds: list[str] = []
    """The names that the statement binds. They identify its new version after an edit."""
    agents: list[str] = []
    """The names of the agents and workflows that the statement built or changed."""
    variables: list[str] = []
    """The environment variables that the statement may have set."""


class SavedValue(BaseModel):
    digest: str
    needs: list[str] = []
    """The notebook's classes and functions that the value refers to."""


class KernelRecord(BaseModel):
    statements: list[RanStatement] = []
    values: dict[str, SavedValue] = {}
    unsafe: list[str] = []
    """The variables that held unsafe tools and tasks."""
    journal: str = ""
    """The journal's location, needed because copies of a journal share one folder of records."""


class KernelRecords:
    """The kernel records of one journal. Each has a key that identifies its kernel's process."""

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
        """Delete all records except `keys` and those of other copies of the journal.

        Returns the records that are kept.
        """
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
