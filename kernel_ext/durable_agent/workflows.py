"""For a workflow's own code: values that are the same at every replay, and a way to begin afresh.

Anywhere else, `now`, `random` and `uuid` simply give a new value.
"""

from ._api.waits import carry_on, now, random, uuid

__all__ = ["carry_on", "now", "random", "uuid"]
