"""Coding agents that run from a cell, with the journal, its gates and its recovery."""

from ._models.harness import Harness, Link, ToolResult, ToolUse

__all__ = [
    "Harness",
    "Link",
    "ToolResult",
    "ToolUse",
]
