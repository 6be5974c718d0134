"""Rollbacks, which undo the effects of a run."""
