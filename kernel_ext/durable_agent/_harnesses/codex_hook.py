"""Run by Codex as a hook: passes the event to a socket, and waits to hear why not, or "ok"."""

import socket
import sys

BLOCK = 2
"""With this exit code, Codex gives the model what was written to stderr."""


def verdict(address: str) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(sys.stdin.buffer.read())
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


if __name__ == "__main__":
    try:
        said = verdict(sys.argv[1])
    except BaseException:
        said = b""
    if said != b"ok":
        sys.stderr.buffer.write(said.removeprefix(b"no:") or b"The notebook did not answer.")
        sys.exit(BLOCK)
