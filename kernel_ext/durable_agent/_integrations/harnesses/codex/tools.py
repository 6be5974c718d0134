"""Lists Codex's tools, and converts their calls and results for gates and timelines."""

import json
import os
from pathlib import Path
from typing import Literal

from ...models.harness import ToolResult, ToolUse
from .rollout import text_of
from .wire import Json

COMMAND, PATCH = "exec_command", "apply_patch"
_READS = (
    "view_image",
    "web_search",
    "update_plan",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
    "clockcurr_time",
    "clocksleep",
    "request_user_input",
    "request_user_input_async",
    "send_message_to_user_async",
)
TOOLS: dict[str, Literal["read", "edit", "command"]] = {COMMAND: "command", PATCH: "edit"}
TOOLS |= dict.fromkeys(_READS, "read")
RESERVED = {*TOOLS, "Bash", "exec", "wait", "write_stdin"}
_INCIDENTAL = ("yield_time_ms", "max_output_tokens", "justification", "prefix_rule")
"""Arguments that do not affect a command, and that a model may change when it repeats one."""


def use_of(event: Json, call: Json | None, cwd: Path) -> ToolUse:
    """Make a `ToolUse` from a hook's event and the model's call (None if a script made it)."""
    id, given = event["tool_use_id"], event["tool_input"]
    match event["tool_name"]:
        case "Bash":
            written = json.loads(call["arguments"]) if call else {}
            return command_use(id, written | {"cmd": given["command"]}, cwd)
        case "apply_patch":
            patch = given["command"].strip()
            return ToolUse(id, PATCH, {"input": patch}, diff=as_diff(patch))
        case name:
            return ToolUse(id, name, given if isinstance(given, dict) else {"input": given})


def command_use(id: str, written: Json, cwd: Path) -> ToolUse:
    arguments = {k: v for k, v in written.items() if k not in _INCIDENTAL and v is not None}
    shown = arguments["cmd"]
    folder = os.path.relpath(cwd / arguments.pop("workdir", "."), cwd)
    if folder != ".":
        arguments["workdir"] = folder
        shown = f"# in {folder}\n{shown}"
    if "shell" in arguments:
        shown = f"# with {arguments['shell']}\n{shown}"
    if arguments.get("sandbox_permissions", "use_default") != "use_default":
        shown = f"# with leave to go outside Codex's sandbox\n{shown}"
    return ToolUse(id, COMMAND, arguments, command=shown)


def as_diff(patch: str) -> str:
    """Convert a Codex patch to a diff. A patch has its own file headings and no line numbers."""
    lines: list[str] = []
    for line in patch.split("\n"):
        heading, _, path = line.partition(": ")
        match heading:
            case "*** Begin Patch" | "*** End Patch" | "*** End of File":
                pass
            case "*** Add File":
                lines += ["--- /dev/null", f"+++ {path}", "@@"]
            case "*** Delete File":
                lines += [f"--- {path}", "+++ /dev/null"]
            case "*** Update File":
                lines += [f"--- {path}", f"+++ {path}"]
            case "*** Move to" if lines and lines[-1].startswith("+++ "):
                lines[-1] = f"+++ {path}"
            case _:
                lines.append(line)
    return "\n".join(lines) + "\n"


def report_of(item: Json) -> tuple[ToolUse, ToolResult] | None:
    """Return the call and the result in a completed item of a turn, or None if it is no call."""
    id, failed = item["id"], item.get("status") in ("failed", "declined")
    match item:
        case {"type": "commandExecution", "command": command}:
            text = item.get("aggregatedOutput") or ""
            if failed:
                code = item.get("exitCode")
                text += "\nIt did not run." if code is None else f"\nExit code: {code}"
            return ToolUse(id, COMMAND, {"cmd": command}, command), ToolResult(text, failed)
        case {"type": "fileChange", "changes": changes, "status": status}:
            text = f"The patch {status}: {', '.join(change['path'] for change in changes)}"
            return ToolUse(id, PATCH, {"changes": changes}), ToolResult(text, failed)
        case {"type": "mcpToolCall", "server": server, "tool": tool}:
            text = text_of(item.get("error") or item.get("result"))
            use = ToolUse(id, f"mcp__{server}__{tool}", item.get("arguments") or {})
            return use, ToolResult(text, failed)
        case {"type": "webSearch"}:
            use = ToolUse(id, "web_search", item.get("action") or {"query": item.get("query")})
            return use, ToolResult("The model's provider made this search.")
    return None
