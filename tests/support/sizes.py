"""The largest tests run at a fraction of their size, unless FULL_SIZE=1 is set."""

import os


def size(full, usual):
    return full if os.environ.get("FULL_SIZE") else usual
