"""Tools: one small interface, and the one that wraps Python functions."""
