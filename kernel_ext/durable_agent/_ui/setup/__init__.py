"""Which of a notebook's code sets its agents up, and which of that does more.

It is read from the cells' text and from the record of an earlier kernel, before any cell has run.
"""
