"""Runs a program, and ends it and all that it has started once its owner has gone.

    python -I -S warden.py PACKAGES OWNER MARK COMMAND...

OWNER is a process id, and MARK a file that the owner removes in order to stop it. Nothing of
durable-agent is imported, so that it starts at once.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

_SET_PDEATHSIG, _SET_CHILD_SUBREAPER = 1, 36
POLL = 0.02


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def main(packages: str, owner: str, mark: str, *command: str) -> int:
    # Jupyter signals a kernel's whole group, which would leave nobody to clear up.
    with contextlib.suppress(AttributeError, OSError):
        os.setsid()
    sys.path.append(packages)
    import psutil

    def is_wanted() -> bool:
        with contextlib.suppress(psutil.Error):
            return parent.is_running() and parent.status() != "zombie"
        return False

    told: list[int] = []
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        signal.signal(getattr(signal, name, signal.SIGTERM), lambda number, _: told.append(number))
    _prctl(_SET_CHILD_SUBREAPER, 1)  # so that a command cannot get away by losing its parent
    try:
        parent = psutil.Process(int(owner))
        with_us = (lambda: _prctl(_SET_PDEATHSIG, 9)) if sys.platform == "linux" else None
        program = subprocess.Popen(command, preexec_fn=with_us)
    except (psutil.Error, OSError) as error:
        print(f"{command[0]} cannot be started: {error}", file=sys.stderr)
        return 127
    for stream in (0, 1):  # or neither end of a pipe would see the other close
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    while program.poll() is None and not told and is_wanted() and Path(mark).exists():
        time.sleep(POLL)
    # Elsewhere than on Linux, its children are no longer ours once it has died.
    left = psutil.Process().children(recursive=True)
    program.kill()  # first, so that it does not see its commands die and go on
    status = program.wait()
    while left:
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()
        if psutil.wait_procs(left, timeout=2)[1] == left:
            break  # they are not ours to end
        left = psutil.Process().children(recursive=True)
    if not is_wanted():
        shutil.rmtree(Path(mark).parent, ignore_errors=True)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
