"""Lists OpenCode's own tools, and describes a call for its gate."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ...diffs import unified
from ...models.harness import ToolUse

TOOLS: Mapping[str, Literal["read", "edit", "command"]] = {
    **dict.fromkeys(["read", "glob", "grep", "lsp", "skill"], "read"),
    "todowrite": "read",  # It changes nothing but the session.
    "invalid": "read",  # It replaces a malformed call, and reports the error to the model.
    **dict.fromkeys(["edit", "write", "apply_patch"], "edit"),
    "bash": "command",
}
TURNED_OFF = ("task", "question", "plan_enter", "plan_exit")
"""A subagent's work would be lost in a crash. The other tools need a person at OpenCode's UI."""
_MAX_DIFF_BYTES = 1_000_000


def describe(call: str, name: str, arguments: Mapping[str, Any], cwd: Path) -> ToolUse:
    """Make a `ToolUse`. The arguments may be invalid: OpenCode checks them only after the gate."""
    command = diff = None
    match name, arguments:
        case "bash", {"command": str(line)}:
            folder = arguments.get("workdir")
            command = f"# in {folder!r}\n{line}" if folder else line
        case "write", {"filePath": str(path), "content": str(content)}:
            diff = _diff(path, _text_of(cwd / path), content)
        case "edit", {"filePath": str(path), "oldString": str(old), "newString": str(new)}:
            text = _text_of(cwd / path)
            if not old:
                diff = _diff(path, text, new)
            elif old in text:
                count = -1 if arguments.get("replaceAll") else 1
                diff = _diff(path, text, text.replace(old, new, count))
            else:
                note = "This text is not in the file as it is. OpenCode may replace a near match.\n"
                diff = note + _diff(path, old, new)
        case "apply_patch", {"patchText": str(patch)}:
            diff = patch
    return ToolUse(call, name, arguments, command=command, diff=diff)


def _text_of(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        if (size := path.stat().st_size) > _MAX_DIFF_BYTES:
            return f"({size:,} bytes, too many to compare)"
        return path.read_text(encoding="utf-8", errors="replace")
    except (OSError, ValueError):
        return "(a file that cannot be read)"


def _diff(path: str, before: str, after: str) -> str:
    return unified(path, before, after) or f"No line of {path} changes."
