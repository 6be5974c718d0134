"""Kills this process on purpose at a chosen point, to show or test crash recovery.

The crash is recorded in the journal first, so that it happens only once.
"""

import functools
import time
from typing import NoReturn

import psutil

from .._core import events as e
from .._core.crash_points import Point
from .engine import Engine
from .transaction import Transaction, failpoints_armed

STDERR_TAIL = 0.2
"""Seconds to wait before the kill, so that the cell's output reaches the browser."""

_armed: Point | None = None


def arm(point: Point | None, fired: e.CrashFired | None = None) -> None:
    """Set the crash point. It replaces any earlier one."""
    global _armed
    _armed = point
    failpoints_armed[:] = [functools.partial(_watch, point, fired)] if point and fired else []


def armed_point() -> Point | None:
    return _armed


def _watch(point: Point, fired: e.CrashFired, transaction: Transaction) -> None:
    """If the crash point is in the staged events, commit those up to it and kill the process.

    An outcome and the next intent share a commit, so the point can be in the middle of a commit.
    """
    records = transaction.cache.staged
    for index, (stream, _, _, _, event) in enumerate(records):
        if not isinstance(event, e.StepStarted | e.StepEnded):
            continue
        if point.fits(event, transaction.cache.state_of(stream).step(event.step)):
            transaction.commit_only(point.kept(records, index), fired)
            _die()


def fire(engine: Engine, fired: e.CrashFired) -> NoReturn:
    engine.loop.call(lambda: engine.write(e.JOURNAL_STREAM, fired), create=True)
    with engine.loop.lock:
        _die()


def _die() -> NoReturn:
    time.sleep(STDERR_TAIL)
    psutil.Process().kill()
    raise AssertionError("A process outlived its kill.")


def fired_in(engine: Engine) -> list[e.CrashFired]:
    return engine.loop.read(lambda: [*engine.cache.catalog.crashes.values()])


def forget(engine: Engine) -> None:
    if fired_in(engine):
        engine.loop.call(lambda: engine.write(e.JOURNAL_STREAM, e.CrashesForgotten()))
