"""Which cells of a notebook set its agents up, and which of those do more than that.

All of it is read from the cells' text, so it works before any cell has run.
"""
