"""Journals as pictures, and the commands that come back. For widgets, the extension and the CLI."""
