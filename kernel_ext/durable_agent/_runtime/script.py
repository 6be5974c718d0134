"""Identifies the script that this process runs, and detects whether the script failed.

The next execution of a failed script takes over its runs. A kernel runs no script.
In a script, importing this module wraps `sys.exit`, `exit` and `quit` to record the exit status.
"""

import builtins
import contextlib
import dis
import functools
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import NoReturn

from .._core.catalog import Process
from .._core.events import ProcessStarted
from .._records import folder
from .._storage.address import Address
from . import identity


class Script:
    is_running = True
    """False in a kernel."""
    program = sys.argv[0] if sys.argv else ""
    path = Path(program).absolute()
    exit_failed: bool | None = None
    """Whether the last call of `sys.exit()` meant a failure. None if there was no call."""


def name_for(journal: Address) -> str | None:
    """The script's name in the journal. It stays the same if both are moved together."""
    if not Script.is_running:
        return None
    if not Script.program or Script.program.startswith("-"):
        return Script.program or "-"
    with contextlib.suppress(ValueError):  # on another drive
        if isinstance(journal, Path):
            return Path(os.path.relpath(Script.path.resolve(), journal.parent)).as_posix()
    return Script.path.name


def command() -> str | None:
    """A hash of the script's command-line arguments."""
    return identity.keyed_hash("\0".join(sys.argv[1:]))[:8] if Script.is_running else None


def is_own(journal: Address, process: Process) -> bool:
    """Whether a process ran this script, possibly under an earlier file name."""
    other, own = process.started.script, name_for(journal) or ""
    if other is None or Path(other).name == Path(own).name:
        return True
    if other.startswith("-") or not isinstance(journal, Path):
        return False
    return not (journal.parent / other).exists()  # it has been renamed


# A script can close its journal and fail later. Only a note outside the journal can show that.


def _note_of(pid: int, born: float) -> Path:
    return folder.place("scripts", f"{pid}-{born:.0f}")


def note_closed(started: ProcessStarted) -> None:
    if started.script is not None:
        folder.update(path := _note_of(started.pid, started.born), closed=True)
        _notes.add((started.pid, path))


def note_ended_well() -> None:
    for pid, path in _notes:
        with contextlib.suppress(OSError):
            if pid == os.getpid():
                path.unlink()


def died_after_closing(started: ProcessStarted) -> bool:
    return os.path.lexists(_note_of(started.pid, started.born)) and not identity.is_alive(started)


_notes: set[tuple[int, Path]] = set()


# Python does not tell an exit handler why the program ends, so the code below finds that out.


def is_failing() -> bool:
    """Whether the calling code is running while an error or a failing exit propagates."""
    error = sys.exception()
    if isinstance(error, SystemExit):
        return error.code not in (None, 0) or bool(Script.exit_failed)
    return error is not None


def has_died() -> bool:
    """At exit: whether an exception, a signal or an exit status has ended the script."""
    if _main_frame is None or _main_frame in _main_stack():
        return is_failing()  # a child of multiprocessing
    last = dis.opname[_main_frame.f_code.co_code[_main_frame.f_lasti]]
    if last.startswith("RETURN"):
        return False
    if hasattr(sys, "last_value"):
        return True
    if Script.exit_failed is not None:
        return Script.exit_failed
    # `raise SystemExit(main())` hides its status, but there `main` has returned.
    return "RAISE" not in last


def _main_stack() -> list[FrameType]:
    """The main thread's frames, innermost first."""
    top = sys._current_frames().get(threading.main_thread().ident or 0)
    return [frame for frame, _ in traceback.walk_stack(top)] if top else []


def _is_in_a_signal_handler() -> bool:
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    return any(frame.f_code in codes for frame in _main_stack())


def _noting_why(leave: Callable[..., NoReturn]) -> Callable[..., NoReturn]:
    @functools.wraps(leave)
    def exit(code: object = None) -> NoReturn:
        if threading.current_thread() is threading.main_thread():
            was_stopped = isinstance(sys.exception(), KeyboardInterrupt)
            Script.exit_failed = code not in (None, 0) or was_stopped or _is_in_a_signal_handler()
        leave(code)

    return exit


def _watch_exits() -> FrameType | None:
    """Wrap `exit` and `quit` so that they record the exit status.

    Returns the script's top frame, whose last instruction will show how the script ended.
    """
    frames = (each for each in _main_stack()[::-1] if each.f_globals.get("__name__") == "__main__")
    frame = next(frames, None)
    if frame is None or hasattr(sys, "ps1") or hasattr(builtins, "__IPYTHON__"):
        return None
    real = [sys.exit, getattr(builtins, "exit", sys.exit), getattr(builtins, "quit", sys.exit)]
    for names in (vars(sys), vars(builtins), frame.f_globals):
        for name in ("exit", "quit"):
            if any(names.get(name) is each for each in real):
                names[name] = _noting_why(names[name])
    return frame


_main_frame = _watch_exits()
