"""Converts Claude Code's calls and results to the form that gates and timelines show."""

from pathlib import Path

from ...diffs import unified
from ...models.harness import ToolResult, ToolUse
from .transcript import Json

_LARGEST = 2_000_000


def use_of(hook: Json, cwd: Path) -> ToolUse:
    """Make a `ToolUse` from the input of a PreToolUse hook. May read a file to make a diff."""
    id, name, arguments = hook["tool_use_id"], hook["tool_name"], dict(hook["tool_input"])
    if name == "Bash":
        # The model may word the description differently when it repeats the call.
        arguments.pop("description", None)
        command = arguments["command"]
        if Path(hook["cwd"]) != cwd:  # after a `cd`, which a restart forgets
            arguments["cwd"] = _shown(Path(hook["cwd"]), cwd)
            command = f"# in {arguments['cwd']!r}\n{command}"
        return ToolUse(id, name, arguments, command=command)
    if name not in ("Read", "Edit", "Write"):
        return ToolUse(id, name, arguments)
    path = Path(hook["cwd"], arguments["file_path"])
    arguments["file_path"] = _shown(path, cwd)
    return ToolUse(id, name, arguments, diff=None if name == "Read" else _diff(path, arguments))


def result_in(block: Json) -> ToolResult:
    content = block.get("content") or ""
    if not isinstance(content, str):
        content = "\n".join(part.get("text", f"[{part.get('type')}]") for part in content)
    return ToolResult(content, bool(block.get("is_error")))


def _shown(path: Path, cwd: Path) -> str:
    """Make the path relative if possible, so that a call still matches after its folder moves."""
    return str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)


def _diff(path: Path, arguments: Json) -> str | None:
    """Return the diff of an edit. If it is unknown, return None: the gate shows the arguments."""
    try:
        exists = path.exists()
        if exists and (not path.is_file() or path.stat().st_size > _LARGEST):
            return None
        before = path.read_text(encoding="utf-8") if exists else ""
    except (OSError, ValueError):
        return None
    if "old_string" not in arguments:
        after = arguments["content"]
    elif arguments["old_string"] in before:
        count = -1 if arguments.get("replace_all") else 1
        after = before.replace(arguments["old_string"], arguments["new_string"], count)
    else:
        return None
    return unified(arguments["file_path"], before if exists else None, after) or None
