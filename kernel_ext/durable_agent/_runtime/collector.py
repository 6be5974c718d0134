"""Python's cycle collector, kept out of work that makes many objects and no garbage.

Left to itself it takes a third of a fold, and of a commit that a thousand sessions share.
"""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused(*, promote: bool = False) -> Iterator[None]:
    """With `promote`, what was made counts as old, and is not examined even once."""
    was_enabled, before = gc.isenabled(), gc.get_count()[0]
    if was_enabled:  # or another thread that had paused it could enable it just before
        gc.disable()
    try:
        yield
    finally:
        if promote and gc.get_count()[0] - before > 10_000 and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
