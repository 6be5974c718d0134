"""A real PostgreSQL of the tests' own, on loopback."""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg


def programs():
    """The folder that has `initdb`. Debian keeps it off the PATH."""
    found = [
        shutil.which("initdb"),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))[::-1],
    ]
    for path in filter(None, found):
        return Path(path).resolve().parent
    raise RuntimeError(
        "PostgreSQL is not installed. Install it with `apt-get install postgresql`, "
        "`brew install postgresql` or `conda install -c conda-forge postgresql`."
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, *settings):
        # It refuses to run as root, and the user that it then runs as cannot enter pytest's folder.
        self._user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="durable-agent-postgres-"))
        self.port, self.password = free_port(), f"pw1{secrets.token_hex(8)}"
        self._numbers = itertools.count(1)
        (self.folder / "password").write_text(self.password)
        if self._user:
            shutil.chown(self.folder, self._user)
        options = ["--username=owner", "--pwfile=password", "--auth=password", "--no-sync"]
        self._run("initdb", "-D", "data", "--encoding=UTF8", "--locale=C.UTF-8", *options)
        fixed = ["listen_addresses='127.0.0.1'", "unix_socket_directories=''", f"port={self.port}"]
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.write("\n".join([*fixed, *settings, ""]))
        self.start()

    def _run(self, program, *arguments):
        done = subprocess.run(
            [programs() / program, *arguments],
            cwd=self.folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "--wait")

    def stop(self, mode="immediate"):
        """By default as a power cut would, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", mode, "--wait")

    def restart(self):
        self.stop()
        self.start()

    def url(self, database="postgres", role="owner"):
        return f"postgresql://{role}:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"journal_{next(self._numbers)}"
        run_sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def close(self):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)


def run_sql(url, query, parameters=None):
    with psycopg.connect(url, autocommit=True, options="-c search_path=durable_agent") as link:
        cursor = link.execute(query, parameters)
        return None if cursor.description is None else cursor.fetchall()
