"""Limits on the turns, steps, tokens and cost of a run."""
