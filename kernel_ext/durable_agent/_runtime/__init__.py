"""Carries out what `plan` asks for: commits, calls, retries and timers."""
