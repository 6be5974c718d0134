"""Pi's session file: rebuilt from the journal, and mirrored into it as it grows."""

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
        """Results for the calls that have none, of which Pi would say only that."""
        closings: list[dict[str, Any]] = []
        now = datetime.now(UTC)
        for call in _open_calls(entries):
            # Calls are made in turn, so only the first can have begun: a script, perhaps, whose
            # inner calls the prompt tells of.
            result = self._link.result_of(call["id"]) or (_NOT_BEGUN if closings else _UNFINISHED)
            message = {
                "role": "toolResult",
                "toolCallId": call["id"],
                "toolName": call["name"],
                "content": [{"type": "text", "text": result.text}],
                "isError": result.is_error,
                "timestamp": int(now.timestamp() * 1000),
            }
            place = {"id": secrets.token_hex(8), "parentId": (closings or entries)[-1]["id"]}
            closings.append(
                {"type": "message", **place, "timestamp": now.isoformat(), "message": message}
            )
        return closings

    async def mirror(self) -> None:
        """Store the whole lines that are new, and count the model calls among them."""
        async with self._lock:
            if not self.path.exists():
                return
            with self.path.open("rb") as file:
                header = file.readline()
                # A newer Pi rewrites an older one's file, with another version in the header.
                rewritten = bool(self._header) and header != self._header
                start = file.seek(0 if rewritten else self._mirrored)
                new = file.read()
            new = new[: new.rfind(b"\n") + 1]
            if not new:
                return
            text = new.decode()
            for entry in [] if rewritten else _entries(text):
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
    """Of a reply, a summary, the warming of a cache, or a tool that called a model."""
    used = entry.get("message", entry).get("usage") or {}
    return Usage(
        input_tokens=sum(used.get(kind, 0) for kind in ("input", "cacheRead", "cacheWrite")),
        output_tokens=used.get("output", 0),
        cached_tokens=used.get("cacheRead", 0),
        cache_write_tokens=used.get("cacheWrite", 0),
        # Pi gives zero where it knows no price.
        cost=used.get("cost", {}).get("total") or None,
    )
