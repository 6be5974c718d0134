"""Describes for a person how two snapshots differ."""

import contextlib
import re
from collections.abc import Callable, Iterable

from .._core.data import visible, well_formed
from .._core.errors import InvalidInput
from .._core.figures import counted
from .._core.snapshot_events import Difference
from .._integrations.diffs import lines_of, unified
from .._secrets.masking import mask
from .._text import decode
from .entries import Entry, Get, chunks_of

COMPARED = 1_000_000
"""A file with more bytes than this has no diff."""
MOST_LINES = 1000
"""The most lines that a diff compares."""

Differing = tuple[str, Entry | None, Entry | None]
Read = Callable[[Entry], bytes]


def reader(get: Get) -> Read:
    return lambda entry: b"".join(chunks_of(entry, get))


def shown_name(name: str) -> str:
    return visible(well_formed(name))


def about(entry: Entry) -> str:
    if entry.is_file:
        return counted(entry.size, "byte")
    notes = {"folder": "folder", "link": "link to {}", "lost": "{}, which cannot be saved"}
    return mask(shown_name(notes.get(entry.kind, "{}").format(entry.note[:200])))


def worth_listing(found: Iterable[Differing]) -> list[Differing]:
    """Sort differences. Leave out imports, regrouped variables, and folders with listed files."""
    found = sorted(found, key=lambda each: each[0])
    parents = {name.rpartition("/")[0] for name, _, _ in found}

    def matters(name: str, old: Entry | None, new: Entry | None) -> bool:
        present = [each for each in (old, new) if each]
        if all(each.kind == "folder" for each in present):
            return name not in parents
        if old and new and old.mark and old.mark == new.mark:
            return False
        return not all(each.kind == "value" and each.note == "module" for each in present)

    return [each for each in found if matters(*each)]


def described(differing: Differing, read_old: Read, read_new: Read, most: int) -> Difference:
    """`most` limits the diff, in characters."""
    name, old, new = differing
    present = [each for each in (old, new) if each]
    diff = ""
    if all(each.is_file and each.size <= COMPARED for each in present):
        texts = [each and text_of(read(each)) for each, read in ((old, read_old), (new, read_new))]
        if sum(text is not None for text in texts) == len(present):
            diff = mask(_diff(shown_name(name), texts[0], texts[1] or ""))
    if len(diff) > most:
        end = diff.rfind("\n", 0, most) + 1
        left_out = counted(diff.count("\n", end), "more line")
        diff = f"{diff[:end]}… and {left_out}\n"
    return Difference(
        kind="variable" if present[0].kind in ("value", "lost") else "file",
        name=shown_name(name),
        change="changed" if old and new else "added" if new else "removed",
        about=" → ".join(dict.fromkeys(map(about, present))),
        diff=diff,
    )


def text_of(data: bytes) -> str | None:
    """None if the bytes are not text."""
    with contextlib.suppress(InvalidInput):
        return decode(data, "The file").text
    return None


def _diff(name: str, before: str | None, after: str) -> str:
    """A diff in bounded time. That of two long texts can take minutes, so it covers their start."""
    old, new = lines_of(before or ""), lines_of(after)
    if before is None or max(len(old), len(new)) <= MOST_LINES:
        return unified(name, before, after)
    start = max(_lines_in_common(old, new) - 3, 0)
    end = max(_lines_in_common(old[start:][::-1], new[start:][::-1]) - 3, 0)
    parts = [lines[start : len(lines) - end] for lines in (old, new)]
    diff = unified(name, *("".join(lines[:MOST_LINES]) for lines in parts))
    diff = re.sub(
        r"(?m)^@@ -(\d+)(\S*) \+(\d+)",
        lambda at: f"@@ -{int(at[1]) + start}{at[2]} +{int(at[3]) + start}",
        diff,
    )
    if max(map(len, parts)) <= MOST_LINES:
        return diff
    return f"Only lines {start + 1:,} to {start + MOST_LINES:,} of each are compared.\n{diff}"


def _lines_in_common(old: list[str], new: list[str]) -> int:
    differing = (n for n, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
