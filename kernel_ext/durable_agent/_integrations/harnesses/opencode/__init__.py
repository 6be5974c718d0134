"""The adapter for OpenCode."""
