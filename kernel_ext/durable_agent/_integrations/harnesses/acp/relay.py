"""A script that an ACP agent starts as an MCP server. It relays its stdio to a loopback port."""

import os
import socket
import sys
import threading
from contextlib import suppress

KILL_WAIT = 30
"""Seconds to wait to be killed after the notebook's process has ended.

If the relay exited at once, the agent would see a failure and make one more model call.
"""


def _send(connection: socket.socket) -> None:
    while data := os.read(0, 65536):
        with suppress(OSError):
            connection.sendall(data)
    with suppress(OSError):
        connection.shutdown(socket.SHUT_WR)


def main() -> None:
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(os.environ["DURABLE_AGENT_RELAY_SECRET"].encode())
        sender = threading.Thread(target=_send, args=[connection], daemon=True)
        sender.start()
        with suppress(OSError):
            while data := connection.recv(65536):
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
        sender.join(KILL_WAIT)  # returns at once if the agent has closed the stream


if __name__ == "__main__":
    main()
