"""Adapters that run outside coding agents, such as Claude Code and Codex, as harnesses."""
