"""Coding agents that run from a cell, with the journal, its gates and its recovery."""

from ._harnesses.acp import ACP
from ._harnesses.claude_code import ClaudeCode
from ._harnesses.codex import Codex
from ._harnesses.opencode import OpenCode
from ._harnesses.pi import Pi
from ._models.harness import Harness, Link, ToolResult, ToolUse

__all__ = [
    "ACP",
    "ClaudeCode",
    "Codex",
    "Harness",
    "Link",
    "OpenCode",
    "Pi",
    "ToolResult",
    "ToolUse",
]
