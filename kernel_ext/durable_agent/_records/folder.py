"""Reads and writes small JSON files in the user's data folder."""

import contextlib
import json
import secrets
from pathlib import Path
from typing import Any

import platformdirs


def place(*parts: str) -> Path:
    return platformdirs.user_data_path("durable-agent", appauthor=False).joinpath(*parts)


def load(path: Path) -> dict[str, Any] | None:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return found if isinstance(found, dict) else None


def update(path: Path, **fields: Any) -> None:
    """Merge fields into a file atomically. Fields that are false or empty are dropped."""
    before = load(path)
    after = {key: value for key, value in ((before or {}) | fields).items() if value}
    if after != before:
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path.with_name(f".{secrets.token_hex(8)}")
            draft.write_text(json.dumps(after), "utf-8")
            draft.replace(path)
