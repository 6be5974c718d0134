"""Collects an ACP agent's updates about one tool call into a `ToolUse` and a `ToolResult`."""

import json
import re
import shlex
import uuid
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acp.schema import ToolCallProgress, ToolCallStart, ToolCallUpdate

from ...diffs import unified
from ...models.harness import ToolResult, ToolUse

SERVER = "notebook"
"""The name of the MCP server that offers the notebook's tools."""

_FIELDS = {"kind", "status", "title", "name", "content", "locations", "raw_input", "raw_output"}
# The protocol does not mark calls to an MCP server, so each agent names them in its own way.
_NOTEBOOK_TOOL = re.compile(
    rf"(?:mcp__|Tool: )?{SERVER}(?:__|[_/.])(\S+)|(\S+) \({SERVER} MCP Server\)"
)


@dataclass
class Call:
    fields: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    """The first name or title of the call. Later titles can be text that the model wrote."""
    allowed: ToolUse | None = None
    """The call as it was allowed, until it has an outcome."""
    is_settled: bool = False

    def update(self, update: ToolCallStart | ToolCallProgress | ToolCallUpdate) -> None:
        given = update.model_dump(mode="json", include=_FIELDS, exclude_none=True)
        self.fields |= {name: value for name, value in given.items() if value}
        self.label = self.label or update.name or update.title or ""

    @property
    def kind(self) -> str:
        return str(self.fields.get("kind", "other"))

    @property
    def has_ended(self) -> bool:
        return self.fields.get("status") in ("completed", "failed")

    def is_one_of(self, notebook_tools: Collection[str]) -> bool:
        match = _NOTEBOOK_TOOL.fullmatch(self.label) if self.kind == "other" else None
        return match is not None and (match[1] or match[2]) in notebook_tools

    def use(self, cwd: Path) -> ToolUse:
        given = self.fields.get("raw_input")
        diff = "".join(_diff(part, cwd) for part in self._content("diff"))
        arguments = {"title": self.fields.get("title", "")}
        if given:
            arguments["input"] = given
        else:
            paths = [_short(place["path"], cwd) for place in self.fields.get("locations", ())]
            if paths:
                arguments["paths"] = paths
            if diff:
                arguments["diff"] = diff
        # We make our own id, because an agent may reuse its ids in each new session.
        id = f"call_{uuid.uuid4().hex[:12]}"
        command = _command(given) if self.kind == "execute" else None
        return ToolUse(id, self.kind, arguments, command=command, diff=diff or None)

    @property
    def result(self) -> ToolResult:
        blocks = [part["content"] for part in self._content("content")]
        text = "\n".join(
            block.get("resource", block).get("text", f"[{block['type']}]") for block in blocks
        )
        output = text or self.fields.get("raw_output", "")
        if not isinstance(output, str):
            output = json.dumps(output, ensure_ascii=False)
        return ToolResult(output, is_error=self.fields.get("status") == "failed")

    def _content(self, type: str) -> list[dict[str, Any]]:
        return [part for part in self.fields.get("content", ()) if part.get("type") == type]


def _command(given: object) -> str | None:
    match given:
        case {"command": str(program), "args": list(words)}:
            return shlex.join([program, *map(str, words)])
        case {"command": str(command)}:
            return command
        case {"command": list(words)}:
            return shlex.join(map(str, words))
    return None


def _diff(change: dict[str, Any], cwd: Path) -> str:
    return unified(_short(change["path"], cwd), change.get("old_text"), change.get("new_text", ""))


def _short(path: str, cwd: Path) -> str:
    return path.removeprefix(f"{cwd}/")
