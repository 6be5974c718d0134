"""Passes connections on to PostgreSQL, and cuts one at a chosen moment."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, url, port):
        self._listener, self._port = socket.create_server(("127.0.0.1", 0)), port
        self.url = url.replace(f":{port}/", f":{self._listener.getsockname()[1]}/")
        self.cuts, self._late = 0, []
        self._trap, self._sockets = None, [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, needle, when):
        """At the next message with that text: `before` it arrives, `after`, or with it `late`."""
        self._trap = (needle.encode(), when)

    def deliver_late(self):
        """Returns once the server has dealt with it."""
        for server, message, answering in self._late:
            server.sendall(message)
            server.shutdown(socket.SHUT_WR)
            answering.join(30)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self._port))
                except OSError:  # the server is being restarted
                    client.close()
                    continue
                self._sockets += [client, server]
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                deaf = threading.Event()
                down = threading.Thread(target=self._down, args=[server, client, deaf], daemon=True)
                down.start()
                up = [client, server, deaf, down]
                threading.Thread(target=self._up, args=up, daemon=True).start()

    def _down(self, server, client, deaf):
        with contextlib.suppress(OSError):
            while message := server.recv(2**16):
                if not deaf.is_set():
                    client.sendall(message)
        _hang_up(client)

    def _up(self, client, server, deaf, down):
        with contextlib.suppress(OSError):
            while message := client.recv(2**20):
                if self._trap and self._trap[0] in message:
                    when, self._trap = self._trap[1], None
                    self.cuts += 1
                    deaf.set()
                    if when == "late":
                        self._late.append((server, message, down))
                        return _hang_up(client)
                    if when == "after":
                        server.sendall(message)
                    break
                server.sendall(message)
            server.shutdown(socket.SHUT_WR)
        return None

    def close(self):
        for each in self._sockets:
            _hang_up(each)
            each.close()


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
