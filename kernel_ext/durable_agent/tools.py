"""Ready-made tools for working on a notebook's data. An agent has only those that it is given.

The unsafe ones can do whatever you can. The gate is the protection: there is no sandbox.
"""

from ._api.search import search_history
from ._integrations.tools.python import run_python
from ._integrations.tools.reading import read_files
from ._integrations.tools.shell import shell
from ._integrations.tools.sql import query_frames
from ._integrations.tools.variables import describe_variable, list_variables
from ._integrations.tools.writing import write_files

__all__ = [
    "describe_variable",
    "list_variables",
    "query_frames",
    "read_files",
    "run_python",
    "search_history",
    "shell",
    "write_files",
]
