"""Runs a program, and kills it and all its descendants when the owner process is gone.

    python -I -S process_supervisor.py PACKAGES OWNER MARK COMMAND...

PACKAGES is the folder that contains psutil. OWNER is a process id. MARK is a file that the owner
removes to stop the program. This script imports nothing from durable-agent, so it starts quickly.

The program's stdin and stdout pass through this process, and stay open when the owner dies. A
coding agent would treat a closed pipe as a refusal, and call its model before it could be killed.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

_SET_PDEATHSIG, _SET_CHILD_SUBREAPER = 1, 36
POLL = 0.02
CHUNK = 2**16


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _take_stream(number: int, mode: str) -> IO[bytes]:
    """Move a standard stream to a file object, so that closing that object closes the pipe."""
    stream = os.fdopen(os.dup(number), mode, buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDWR), number)
    return stream


def _relay(
    source: IO[bytes], target: IO[bytes], mark: Path, is_owner_alive: Callable[[], bool]
) -> None:
    """Forward data and the end of the stream, but nothing after the owner has left."""
    with contextlib.suppress(OSError):
        while (data := source.read(CHUNK)) and mark.exists():
            while data:
                data = data[target.write(data) :]
    if mark.exists() and is_owner_alive():
        source.close()
        target.close()


def main(packages: str, owner: str, mark: str, *command: str) -> int:
    # Leave the kernel's process group: Jupyter signals all of it, and this process must clean up.
    with contextlib.suppress(AttributeError, OSError):
        os.setsid()
    sys.path.append(packages)
    import psutil

    def is_wanted() -> bool:
        with contextlib.suppress(psutil.Error):
            return parent.is_running() and parent.status() != "zombie"
        return False

    def is_owner_alive() -> bool:
        # A dying process closes its pipes before it is a zombie, but after it has lost its memory,
        # which contains its command line.
        with contextlib.suppress(psutil.Error):
            return is_wanted() and bool(parent.cmdline())
        return False

    def may_run() -> bool:
        return not signals_received and is_wanted() and Path(mark).exists()

    def start_relay(source: IO[bytes], target: IO[bytes]) -> threading.Thread:
        arguments = (source, target, Path(mark), is_owner_alive)
        thread = threading.Thread(target=_relay, args=arguments, daemon=True)
        thread.start()
        return thread

    signals_received: list[int] = []
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        signal.signal(
            getattr(signal, name, signal.SIGTERM), lambda number, _: signals_received.append(number)
        )
    _prctl(_SET_CHILD_SUBREAPER, 1)  # adopt orphaned descendants, so that they can be killed
    try:
        parent = psutil.Process(int(owner))
        die_with_us = (lambda: _prctl(_SET_PDEATHSIG, 9)) if sys.platform == "linux" else None
        stdin = None if os.isatty(0) else subprocess.PIPE  # a relay would consume typed input
        program = subprocess.Popen(
            command, bufsize=0, stdin=stdin, stdout=subprocess.PIPE, preexec_fn=die_with_us
        )
    except (psutil.Error, OSError) as error:
        print(f"{command[0]} cannot be started: {error}", file=sys.stderr)
        return 127
    assert program.stdout
    if program.stdin:
        start_relay(_take_stream(0, "rb"), program.stdin)
    output = start_relay(program.stdout, _take_stream(1, "wb"))
    while program.poll() is None and may_run():
        time.sleep(POLL)
    # List descendants first: except on Linux, they cannot be found after the program has died.
    left = psutil.Process().children(recursive=True)
    program.kill()  # first, so that it cannot react when its commands are killed
    status = program.wait()
    while left:
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()
        if psutil.wait_procs(left, timeout=2)[1] == left:
            break  # the remaining processes cannot be killed
        left = psutil.Process().children(recursive=True)
    while output.is_alive() and may_run():
        output.join(POLL)
    if not is_wanted():
        shutil.rmtree(Path(mark).parent, ignore_errors=True)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
