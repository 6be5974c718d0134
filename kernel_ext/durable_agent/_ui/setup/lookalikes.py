"""Finds a journal in a notebook's folder that has the same prompts but another notebook's name."""

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..._client import this_process
from ..._core.data import digest
from ..._core.errors import DurableAgentError
from ..._records.journal_places import SUFFIX, journal_beside, notebook_beside
from ..._storage.duckdb.file_log import prompts_in
from ..._storage.duckdb.files import signature


@dataclass(frozen=True)
class Offer:
    journal: Path
    orphan: bool
    """The notebook that the journal is named after no longer exists."""


def best_offer(notebook: Path, sources: Iterable[str], prompt: str | None = None) -> Offer | None:
    ours = {digest(source.strip()) for source in sources} | {prompt and digest(prompt)}
    offers = []
    for journal in notebook.parent.glob(f"*{SUFFIX}"):
        owner = notebook_beside(journal)
        prompts = _prompts(journal) if journal.resolve() != journal_beside(notebook) else []
        same = sum(bool(ours & {*marks}) for marks in prompts)
        # Unrelated notebooks in one folder may have a few prompts in common.
        if same and (2 * same > len(prompts) or not owner.exists()):
            offers.append((not owner.exists(), same, journal.stat().st_mtime, journal))
    return Offer(max(offers)[3].resolve(), max(offers)[0]) if offers else None


def _prompts(journal: Path) -> list[tuple[str, str]]:
    with contextlib.suppress(DurableAgentError):
        return _read_prompts(journal, signature(journal))
    return []


@functools.lru_cache(maxsize=256)
def _read_prompts(journal: Path, version: object) -> list[tuple[str, str]]:
    """The digests of a prompt and of its cell's source, once for each cell.

    Prompts without a cell count once for each text. `version` is only a key for the cache.
    """
    found = prompts_in(journal, this_process.holder)
    by_cell = {p.origin.cell or p.digest: (p.digest, p.origin.source or "") for p in found}
    return list(by_cell.values())
