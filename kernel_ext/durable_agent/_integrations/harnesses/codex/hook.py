"""The script that Codex runs as a hook.

It sends the hook's event to our socket, and waits for "ok" or the reason for a refusal.
"""

import contextlib
import socket
import sys
import time

BLOCK = 2
"""With this exit code, Codex gives the model what was written to stderr."""
KILL_WAIT = 30
"""Seconds to wait to be killed after the notebook's process has ended.

If the hook refused at once, Codex would make one more model call.
"""


def send_event(address: str) -> bytes:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(sys.stdin.buffer.read())
        connection.shutdown(socket.SHUT_WR)
        if answer := connection.makefile("rb").read():
            return answer
    time.sleep(KILL_WAIT)
    return b""


if __name__ == "__main__":
    try:
        answer = send_event(sys.argv[1])
    except BaseException:
        answer = b""
    if answer != b"ok":
        sys.stderr.buffer.write(answer.removeprefix(b"no:") or b"The notebook did not answer.")
        sys.exit(BLOCK)
