"""Magics, cells, finding the journal, and the timeline. The only layer that knows Jupyter."""
