"""`write_files`: one unsafe tool that writes inside a folder, and shows a diff first."""

import hashlib
import os
import secrets
import shutil
import threading
from pathlib import Path
from typing import Any

from ..._core.errors import InvalidInput
from ..._secrets.masking import mask
from ..._secrets.restoring import restore
from ..._storage.duckdb.files import put_in_place
from ..._text import TextFile
from ..diffs import unified
from .built_in import BuiltIn
from .folder import Folder, folder_path
from .gate import shown_at_gate
from .reading import text_of

COMPARED = 1_000_000
"""A file with more bytes than this is replaced without a line-by-line diff."""
NEW = TextFile("", "utf-8")

_writing = threading.Lock()
"""Serialises writes. If two calls previewed one file, the second must see the first's change."""


def write_files(folder: str | os.PathLike[str], *, name: str = "write_file") -> BuiltIn[..., str]:
    """Make an unsafe tool that writes text files, inside `folder` only. Its gate shows a diff.

    A file that has changed since its diff was made is not written.

    Args:
        folder: The folder, which is made at the first write. Links out of it are not followed.
        name: The tool's name for the model. For a second folder, make a second tool.
    """
    inside = Folder(folder_path(folder))

    def write_file(path: str, content: str) -> str:
        """Create a text file, or replace all that it holds.

        Args:
            path: Relative to the one folder that this tool can reach.
            content: The whole text of the file.
        """
        with _writing:
            target = _target(inside, path)
            now = _version(target)
            seen = (shown_at_gate() or {}).get("base")
            data = _as_bytes(content, _text_of(target))
            # A person may have edited the path at the gate. Then the diff was of another file.
            if seen and seen["path"] == path and seen != _base(inside, path, target, now):
                raise InvalidInput(
                    f"Nothing was written: {path!r} has changed since its diff was shown for "
                    "approval. Read it again, then write it again."
                )
            _replace(target, data)
        return f"{'Replaced' if now else 'Created'} {inside.name_of(target)} ({len(data):,} bytes)."

    def preview(arguments: dict[str, Any]) -> dict[str, Any]:
        path = arguments["path"]
        try:
            target = _target(inside, path)
            # Hash first, so that a change while the diff is made counts as a later change.
            version = _version(target)
            old, content = _text_of(target), arguments["content"]
            restores = _as_bytes(content, old) != (old or NEW).encode(content)
            text = _diff(inside.name_of(target), target, old, content)
        except (InvalidInput, OSError) as error:
            text = f"This call will be refused: {error}"
            return {"type": "diff", "text": text, "base": {"path": path}}
        base = _base(inside, path, target, version)
        return {"type": "diff", "text": text, "base": base, "restores_secrets": restores}

    return BuiltIn(write_file, name=name, preview=preview, settings={"folder": inside.root})


def _target(inside: Folder, path: str) -> Path:
    target = inside.find(path)
    if target == inside.root or (target.exists() and not target.is_file()):
        raise InvalidInput(f"{path!r} is not a file. Give the name of one.")
    if target.exists() and not os.access(target, os.W_OK):
        raise InvalidInput(f"{path!r} is read-only. Write to another file.")
    return target


def _base(inside: Folder, path: str, target: Path, version: str | None) -> dict[str, Any]:
    """Identify the file that a diff was made from. The gate stores this, to survive a restart."""
    return {"path": path, "file": inside.name_of(target), "version": version}


def _version(target: Path) -> str | None:
    try:
        with target.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None


def _diff(name: str, target: Path, old: TextFile | None, content: str) -> str:
    before, note = None, ""
    if target.exists():
        size = target.stat().st_size
        before = mask(old.text) if old and size <= COMPARED else ""
        if size and not before:
            note = f"All {size:,} bytes of {name} are replaced. It is too large, or not text.\n"
    body = unified(name, before, content)
    return note + body or f"{name} {'stays as it is' if target.exists() else 'is made, empty'}."


def _text_of(target: Path) -> TextFile | None:
    try:
        return text_of(target, target.name)
    except (InvalidInput, FileNotFoundError):
        return None


def _as_bytes(content: str, old: TextFile | None) -> bytes:
    """Encode new content in the file's encoding, and restore the secrets masked on reading."""
    old = old or NEW
    return encoded_like(old, restore(content, old.text))


def encoded_like(old: TextFile, text: str) -> bytes:
    """Encode text as a file is encoded, or tell the model which character does not fit."""
    try:
        return old.encode(text)
    except UnicodeEncodeError as error:
        raise InvalidInput(
            f"Nothing was written: the file's encoding is {old.encoding_name}, which has no "
            f"{error.object[error.start]!r}. Leave that out, or write a new file."
        ) from None


def _replace(target: Path, data: bytes) -> None:
    """Replace a file atomically, so that a killed process never leaves it half written."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
        put_in_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)
