"""Forks that exist only to make one call again."""
