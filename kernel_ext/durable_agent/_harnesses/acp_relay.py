"""A script that an ACP agent starts as an MCP server. It joins its streams to a loopback port."""

import os
import socket
import sys
import threading
from contextlib import suppress


def _send(connection: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 65536):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


def main() -> None:
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(os.environ["DURABLE_AGENT_RELAY_SECRET"].encode())
        threading.Thread(target=_send, args=[connection], daemon=True).start()
        with suppress(OSError):
            while data := connection.recv(65536):
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
