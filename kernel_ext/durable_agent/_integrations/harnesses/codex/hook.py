"""Run by Codex as a hook: passes the event to a socket, and waits to hear why not, or "ok"."""

import contextlib
import socket
import sys
import time

BLOCK = 2
"""With this exit code, Codex gives the model what was written to stderr."""
KILL_WAIT = 30
"""Seconds to wait for the kill that follows the notebook's end. A refusal costs a model call."""


def call_check(address: str) -> bytes:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(sys.stdin.buffer.read())
        connection.shutdown(socket.SHUT_WR)
        if said := connection.makefile("rb").read():
            return said
    time.sleep(KILL_WAIT)
    return b""


if __name__ == "__main__":
    try:
        said = call_check(sys.argv[1])
    except BaseException:
        said = b""
    if said != b"ok":
        sys.stderr.buffer.write(said.removeprefix(b"no:") or b"The notebook did not answer.")
        sys.exit(BLOCK)
