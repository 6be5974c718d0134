"""Mirrors an OpenCode session's messages and their parts as JSON lines, and restores them.

Each change adds a line. The last line with an id is the current version of that record.
"""

import asyncio
import json
import secrets
from typing import Any, TypeAlias

from ...models.harness import Link, ToolResult

Record: TypeAlias = dict[str, Any]

_NAME = "session.jsonl"
_LEFT_OPEN = ToolResult("OpenCode was stopped. The next message says what became of this.", True)


class History:
    def __init__(self, link: Link) -> None:
        self._link = link
        lines = link.history.get(_NAME, "").split("\n")
        self.records: dict[str, Record] = {r["id"]: r for r in map(json.loads, filter(None, lines))}
        self._unsaved: dict[str, Record] = {}
        self._saving = asyncio.Lock()

    def put(self, record: Record) -> None:
        # Drop an error's details, which quote the provider's response with its headers. Drop a
        # running call's output, which is sent again when the call ends.
        if "error" in record:
            record = record | {"error": True}
        if record.get("state", {}).get("status") == "running":
            record["state"].pop("metadata", None)
        if self.records.get(record["id"]) != record:
            self.records[record["id"]] = self._unsaved[record["id"]] = record

    async def save(self) -> None:
        async with self._saving:
            records, self._unsaved = self._unsaved.values(), {}
            if text := "".join(json.dumps(r, separators=(",", ":")) + "\n" for r in records):
                await self._link.mirror(_NAME, text)

    def parts_of(self, message: str, kind: str) -> list[Record]:
        parts = self.records.values()
        return [part for part in parts if part.get("messageID") == message and part["type"] == kind]

    def restore(self, blank: Record) -> list[Record]:
        """Return the events that load this history into OpenCode, in a session like `blank`."""
        # Keep the session's id, because providers use it to find cached prompts.
        session = next(iter(self.records.values()))["sessionID"]
        parts: dict[str, list[Record]] = {}
        for record in list(self.records.values()):
            if "messageID" in record and record.get("state", {}).get("status") != "pending":
                parts.setdefault(record["messageID"], []).append(self._closed(record))

        events: list[tuple[str, Record]] = [("session.created", {"info": blank | {"id": session}})]
        for message in self.records.values():
            own = parts.get(message["id"])
            if own and (kept := _as_kept(message, own)):
                events.append(("message.updated", {"info": kept}))
                time = message["time"]["created"]
                events += [("message.part.updated", {"part": part, "time": time}) for part in own]
        return [
            {
                "id": f"evt_{secrets.token_hex(13)}",
                "aggregateID": session,
                "seq": number,
                "type": f"{kind}.1",
                "data": {"sessionID": session, **data},
            }
            for number, (kind, data) in enumerate(events)
        ]

    def _closed(self, part: Record) -> Record:
        state = part.get("state", {})
        if state.get("status") != "running":
            return part
        result = self._link.result_of(part["callID"]) or _LEFT_OPEN
        outcome = (
            {"status": "error", "error": result.text}
            if result.is_error
            else {"status": "completed", "output": result.text, "title": "", "metadata": {}}
        )
        time = dict.fromkeys(["start", "end"], state["time"]["start"])
        self.put(closed := part | {"state": {"input": state["input"], "time": time, **outcome}})
        return closed


def _as_kept(message: Record, parts: list[Record]) -> Record | None:
    """Return the message as it should be restored, or None to leave it out.

    OpenCode hides a failed reply from its model, even if the reply's calls had effects. So a failed
    reply that has calls is marked as finished.
    """
    if message["role"] == "user" or ("finish" in message and "error" not in message):
        return message
    if not any(part["type"] == "tool" for part in parts):
        return None
    return {k: v for k, v in message.items() if k != "error"} | {"finish": "tool-calls"}
