"""Ports for the tests' kernels.

jupyter_client finds a free port, closes it, and gives its number to a kernel that starts later.
Meanwhile the system may give that port to another test's socket. It never gives out these.
"""

import itertools
import os
import socket

FIRST, EACH = 20_000, 1_000

_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 12
_ports = itertools.cycle(range(FIRST + _worker * EACH, FIRST + (_worker + 1) * EACH))


def kernel_port(cache, ip):
    for port in itertools.islice(_ports, EACH):
        with socket.socket() as trial:
            try:
                trial.bind((ip, port))
            except OSError:
                continue
        return port
    raise OSError("Every port of this test process is in use.")
