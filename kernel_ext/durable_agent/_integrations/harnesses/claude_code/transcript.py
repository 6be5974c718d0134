"""Mirrors Claude Code's transcript into the journal, and restores it from there.

A transcript has one JSON entry on each line. Each message names its parent entry.
"""

import json
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from ...models.harness import Link, ToolResult

Json: TypeAlias = dict[str, Any]

_PART = "transcript"
# Entries that describe only one process. If they were restored, they would count the tokens of that
# process again, or hide later entries.
_NOT_MIRRORED = {"cost-state", "last-prompt", "queue-operation"}
_NOT_MADE = ToolResult("This call was not made. Make it again if it is still needed.", True)


def blocks_of(entry: Json, kind: str) -> list[Json]:
    content = entry.get("message", {}).get("content")
    return [b for b in content if b.get("type") == kind] if isinstance(content, list) else []


class Transcript:
    """The journal's copy of the transcript."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._lines: set[str] = set()
        self.calls: set[str] = set()
        self.results: set[str] = set()
        """The ids of the calls, and of the results, that this process has mirrored."""

    async def restore(self) -> Path | None:
        """Write a transcript file to resume from. Claude Code appends to it, and reads no other."""
        text = self._link.history.get(_PART, "")
        lines = [line for line in text.split("\n") if line]
        self._lines.update(lines)
        entries = [json.loads(line) for line in lines]
        chain = [entry for entry in entries if "parentUuid" in entry]
        if not any(entry["type"] == "user" for entry in chain):
            return None
        text += await self.add(self._closing(chain))
        path = self._link.scratch / f"{uuid.UUID(chain[-1]['sessionId'])}.jsonl"
        path.write_text(text, encoding="utf-8")
        return path

    async def add(self, entries: Iterable[Json]) -> str:
        """Mirror the entries that are new, and return their text."""
        text, calls, results = "", [], []
        for entry in entries:
            line = json.dumps(entry, separators=(",", ":"))
            if (
                line in self._lines
                or entry.get("type") in _NOT_MIRRORED
                or entry.get("isSidechain")
            ):
                continue
            self._lines.add(line)
            text += line + "\n"
            calls += [call["id"] for call in blocks_of(entry, "tool_use")]
            results += [result["tool_use_id"] for result in blocks_of(entry, "tool_result")]
        if text:
            await self._link.mirror(_PART, text)
        self.calls.update(calls)
        self.results.update(results)
        return text

    def _closing(self, chain: list[Json]) -> list[Json]:
        """Make result entries for the calls of the last reply that have no result."""
        replies = [entry for entry in chain if entry["type"] == "assistant"]
        closed = {b["tool_use_id"] for entry in chain for b in blocks_of(entry, "tool_result")}
        left_open = [
            (entry["uuid"], call["id"])
            for entry in replies
            if entry["message"].get("id") == replies[-1]["message"].get("id")
            for call in blocks_of(entry, "tool_use")
            if call["id"] not in closed
        ]
        entries = [chain[-1]]
        for reply_id, call in left_open:
            result = self._link.result_of(call) or _NOT_MADE
            block = {"tool_use_id": call, "content": result.text, "is_error": result.is_error}
            entries.append(
                {key: chain[-1].get(key) for key in ("sessionId", "cwd", "version", "userType")}
                | {
                    "type": "user",
                    "uuid": str(uuid.uuid4()),
                    "parentUuid": entries[-1]["uuid"],
                    "sourceToolAssistantUUID": reply_id,
                    "isSidechain": False,
                    "timestamp": datetime.now(UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
                    "message": {"role": "user", "content": [{"type": "tool_result", **block}]},
                }
            )
        return entries[1:]
