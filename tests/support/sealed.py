"""Runs a command with only loopback, an empty home folder and next to no environment.

python tests/support/sealed.py COMMAND...
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

MARK = "DURABLE_AGENT_SEALED"
_KEPT = ("CI", "TMPDIR", "SCREENSHOTS", "PYTHONPATH")
_SET_FLAGS, _UP = 0x8914, 0x1


def run(command, **options):
    with tempfile.TemporaryDirectory() as home:
        path = os.pathsep.join([str(Path(sys.executable).parent), "/usr/bin", "/bin"])
        env = {name: os.environ[name] for name in _KEPT if name in os.environ}
        env |= {MARK: "1", "HOME": home, "PATH": path, "LANG": "C.UTF-8", "DO_NOT_TRACK": "1"}
        unshare = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
        return subprocess.run([*unshare, sys.executable, __file__, *command], env=env, **options)


def is_sealed():
    return MARK in os.environ and [name for _, name in socket.if_nameindex()] == ["lo"]


if __name__ == "__main__":
    if not is_sealed():
        assert MARK not in os.environ, (
            f"The namespace has more than loopback: {socket.if_nameindex()}"
        )
        sys.exit(run(sys.argv[1:]).returncode)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.execvp(sys.argv[1], sys.argv[1:])
