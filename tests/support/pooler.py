"""A real PgBouncer of the tests' own, in front of their PostgreSQL."""

import contextlib
import os
import shutil
import socket
import subprocess

from support.postgres import free_port
from support.waiting import until

SETTINGS = """
[databases]
* = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = {users}
pool_mode = {mode}
default_pool_size = {size}
ignore_startup_parameters = options
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def pooled(postgres, url, mode, size=20):
    """Gives the URL of the same database, through the pooler."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "PgBouncer is not installed. Install it with `apt-get install pgbouncer`."
    port, users, settings = free_port(), postgres.folder / "users", postgres.folder / "pooler.ini"
    users.write_text(f'"owner" "{postgres.password}"\n')
    settings.write_text(
        SETTINGS.format(server=postgres.port, port=port, users=users, mode=mode, size=size)
    )
    user = "nobody" if os.geteuid() == 0 else None
    with subprocess.Popen([program, "--quiet", settings], user=user) as process:
        try:
            until(lambda: is_listening(port), what="PgBouncer")
            yield url.replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()
