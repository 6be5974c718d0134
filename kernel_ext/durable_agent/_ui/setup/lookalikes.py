"""Journals in a notebook's folder that hold its prompts, under another notebook's name."""

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..._core.data import digest
from ..._core.errors import DurableAgentError
from ..._records.journal_places import SUFFIX, journal_beside, notebook_beside
from ..._runtime.engine import Engine
from ..._storage.duckdb.file_log import prompts_in
from ..._storage.files import signature


@dataclass(frozen=True)
class Offer:
    journal: Path
    orphan: bool
    """Its own notebook is gone."""


def best_offer(notebook: Path, sources: Iterable[str], prompt: str | None = None) -> Offer | None:
    ours = {digest(source.strip()) for source in sources} | {prompt and digest(prompt)}
    offers = []
    for journal in notebook.parent.glob(f"*{SUFFIX}"):
        owner = notebook_beside(journal)
        prompts = _prompts(journal) if journal.resolve() != journal_beside(notebook) else []
        same = sum(bool(ours & {*marks}) for marks in prompts)
        # Notebooks that live side by side may well have a prompt or two in common.
        if same and (2 * same > len(prompts) or not owner.exists()):
            offers.append((not owner.exists(), same, journal.stat().st_mtime, journal))
    return Offer(max(offers)[3].resolve(), max(offers)[0]) if offers else None


def _prompts(journal: Path) -> list[tuple[str, str]]:
    with contextlib.suppress(DurableAgentError):
        return _read_prompts(journal, signature(journal))
    return []


@functools.lru_cache(maxsize=256)
def _read_prompts(journal: Path, version: object) -> list[tuple[str, str]]:
    """For each cell or text, the digests of the prompt and of its cell's source."""
    found = prompts_in(journal, Engine.holder)
    by_cell = {p.origin.cell or p.digest: (p.digest, p.origin.source or "") for p in found}
    return list(by_cell.values())
