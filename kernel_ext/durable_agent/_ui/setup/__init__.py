"""Finds the notebook code that sets up agents, and detects code that does more than that.

The analysis uses the cells' text and the record of an earlier kernel. It runs no cell.
"""
