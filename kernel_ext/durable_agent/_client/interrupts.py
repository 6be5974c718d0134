"""Turns Ctrl-C, or Stop in a notebook, into a stop of the work that is being waited for."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def on_interrupt(stop: Callable[[], object]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        stop()
        raise
