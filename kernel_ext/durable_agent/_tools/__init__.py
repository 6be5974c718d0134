"""Tools, tasks, hooks, services and documents, and the conversion of their values to JSON.

`interface.py` says what the runtime needs from a tool. `function.py` implements that for Python
functions.
"""
