"""Mirrors and restores Codex's own history, the "rollout": an append-only file of JSON lines."""

import asyncio
import json
import uuid
from pathlib import Path
from typing import Any

from ...models.harness import Link
from .wire import Json

PART = "rollout"
_NO_RESULT = "Codex was stopped before this call returned. What is known of it follows."


class Rollout:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._lock = asyncio.Lock()
        self._read = 0
        self._unmirrored = ""
        self.path: Path | None = None
        self.calls: dict[str, Json] = {}
        self.outputs: dict[str, str] = {}
        self.responses: set[str] = set()
        """The ids of the model responses that are completely in the file."""

    def restore(self, tools: list[Json]) -> str:
        """Write the mirrored history to a file as a new thread, and return the thread's id."""
        first, _, rest = self._link.history[PART].partition("\n")
        head, thread = json.loads(first), str(uuid.uuid4())
        # Codex locks a thread by its id, and accepts no tools when it resumes a thread, so we set
        # both here. The session id is unchanged, which keeps the provider's prompt cache.
        head["payload"] |= {"id": thread, "dynamic_tools": tools}
        self.path = self._link.scratch / f"rollout-2000-01-01T00-00-00-{thread}.jsonl"
        self.path.write_bytes(f"{json.dumps(head)}\n{rest}".encode())
        self.read()
        self._unmirrored = ""
        return thread

    def closings(self) -> list[Json]:
        """Make an output item for each call that has no output."""
        items = []
        for id, call in self.calls.items():
            if id not in self.outputs:
                result = self._link.result_of(id)
                text = result.text if result else _NO_RESULT
                items.append({"type": f"{call['type']}_output", "call_id": id, "output": text})
        return items

    def read(self) -> None:
        if self.path is None or not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._read)
            data = file.read()
        data = data[: data.rfind(b"\n") + 1]
        self._read += len(data)
        self._unmirrored += data.decode()
        for line in data.splitlines():
            self._note(json.loads(line))

    async def mirror(self) -> None:
        async with self._lock:
            self.read()
            text, self._unmirrored = self._unmirrored, ""
            if text:
                await self._link.mirror(PART, text)

    def _note(self, line: Json) -> None:
        match line.get("type"), line.get("payload"):
            case "token_usage_record", {"response_id": response}:
                self.responses.add(response)
            case "response_item", {"type": "function_call" | "custom_tool_call", "call_id": id}:
                self.calls[id] = line["payload"]
                self.outputs.pop(id, None)
            case "response_item", {"call_id": id, "output": output}:
                self.outputs[id] = text_of(output)


def text_of(content: Any) -> str:
    match content:
        case str():
            return content
        case {"content": list(parts)} | [*parts] if all(isinstance(p, dict) for p in parts):
            return "\n".join(part.get("text", f"[{part.get('type')}]") for part in parts)
    return json.dumps(content)
