"""Rebuilds Pi's session file from the journal, and mirrors new lines into the journal."""

import asyncio
import json
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...._core.usage import Usage
from ...models.harness import Link, ToolResult

_PART = "session.jsonl"
_UNFINISHED = ToolResult("Pi was stopped before this call had a result.", is_error=True)
_NOT_BEGUN = ToolResult("Pi was stopped before this call began. It has not run.", is_error=True)


class SessionFile:
    def __init__(self, link: Link, cwd: Path) -> None:
        self.path = link.scratch / _PART
        self._link = link
        self._lock = asyncio.Lock()
        self._header = b""
        self._mirrored = 0
        """How many bytes of the file the journal has."""
        if history := link.history.get(_PART):
            self._restore(history, cwd)

    def _restore(self, history: str, cwd: Path) -> None:
        header, _, body = history.partition("\n")
        # Pi works in the folder that the header names, wherever it was started.
        self._header = _line(json.loads(header) | {"cwd": str(cwd)})
        known = self._header + body.encode()
        self._mirrored = len(known)
        self.path.write_bytes(known + b"".join(map(_line, self._closings(_entries(body)))))

    def _closings(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Make result entries for open calls. Pi itself would only say that they have none."""
        closings: list[dict[str, Any]] = []
        now = datetime.now(UTC)
        for call in _open_calls(entries):
            # Pi makes calls one at a time, so only the first can have begun. It may be a script,
            # whose inner calls are described in the prompt.
            result = self._link.result_of(call["id"]) or (_NOT_BEGUN if closings else _UNFINISHED)
            message = {
                "role": "toolResult",
                "toolCallId": call["id"],
                "toolName": call["name"],
                "content": [{"type": "text", "text": result.text}],
                "isError": result.is_error,
                "timestamp": int(now.timestamp() * 1000),
            }
            ids = {"id": secrets.token_hex(8), "parentId": (closings or entries)[-1]["id"]}
            closings.append(
                {"type": "message", **ids, "timestamp": now.isoformat(), "message": message}
            )
        return closings

    async def mirror(self) -> None:
        """Store the new complete lines, and count the usage of the model calls in them."""
        async with self._lock:
            if not self.path.exists():
                return
            with self.path.open("rb") as file:
                header = file.readline()
                # A newer Pi rewrites a file from an older Pi, and changes the header's version.
                rewritten = bool(self._header) and header != self._header
                start = file.seek(0 if rewritten else self._mirrored)
                new = file.read()
            new = new[: new.rfind(b"\n") + 1]
            if not new:
                return
            text = new.decode()
            if not rewritten:
                for entry in _entries(text):
                    if (usage := _usage(entry)).tokens:
                        self._link.spend(usage)
            await self._link.mirror(_PART, text, replace=rewritten)
            self._header, self._mirrored = header, start + len(new)


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _entries(text: str) -> list[dict[str, Any]]:
    # `splitlines` would also break at U+2028, which Pi leaves as it is in strings.
    return [json.loads(line) for line in text.split("\n") if line]


def _open_calls(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    calls: dict[str, dict[str, Any]] = {}
    for entry in entries:
        match entry.get("message"):
            case {"role": "assistant", "stopReason": "error" | "aborted"} | {"role": "user"}:
                calls = {}
            case {"role": "assistant", "content": parts}:
                calls = {part["id"]: part for part in parts if part["type"] == "toolCall"}
            case {"role": "toolResult", "toolCallId": answered}:
                calls.pop(answered, None)
    return list(calls.values())


def _usage(entry: dict[str, Any]) -> Usage:
    """Read the usage of a reply, a summary, a cache warm-up, or a tool that called a model."""
    used = entry.get("message", entry).get("usage") or {}
    return Usage(
        input_tokens=sum(used.get(kind, 0) for kind in ("input", "cacheRead", "cacheWrite")),
        output_tokens=used.get("output", 0),
        cached_tokens=used.get("cacheRead", 0),
        cache_write_tokens=used.get("cacheWrite", 0),
        # Pi reports zero when it does not know the price.
        cost=used.get("cost", {}).get("total") or None,
    )
