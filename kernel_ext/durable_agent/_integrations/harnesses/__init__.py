"""Adapters for coding agents, each of which is an outside program."""
