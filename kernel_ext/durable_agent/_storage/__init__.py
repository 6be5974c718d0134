"""Appends and reads events. Knows nothing of what they mean."""
