"""Identifies this process and its user, and finds out whether another process is alive."""

import contextlib
import functools
import getpass
import hashlib
import hmac
import os
import secrets
import socket
from pathlib import Path

import psutil

from .._core.actions import Fate
from .._core.catalog import Process
from .._core.events import Presence, ProcessStarted
from .._records.folder import place

USER_VARIABLE = "DURABLE_AGENT_USER"
KEY_VARIABLE = "DURABLE_AGENT_USER_KEY"


def process_started(journal_id: str, presence: Presence | None = None) -> ProcessStarted:
    pid, user = os.getpid(), user_mark(journal_id)
    return ProcessStarted(pid=pid, born=_born(pid), host=_host(), user=user, presence=presence)


def person(role: str) -> str:
    """The user's name and database role. The database checks the role, but not the name."""
    name = os.environ.get(USER_VARIABLE) or os.environ.get("JUPYTERHUB_USER") or _login()
    return role if name in ("", role) else f"{name} ({role})"


def home_of(path: Path) -> str:
    """A short label that identifies one of this user's notebooks or scripts."""
    return f"{path.stem[:40]}-{keyed_hash(os.path.realpath(path))[:8]}"


@functools.cache
def machine() -> str:
    """An id that is the same for processes that can see each other's process ids.

    The host name is not enough, because containers may share it.
    """
    facts = [socket.gethostname(), keyed_hash("machine")]
    with contextlib.suppress(OSError):
        facts += [str(Path("/proc/self/ns/pid").readlink())]
        facts += [Path("/proc/sys/kernel/random/boot_id").read_text()]
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()[:12]


def is_this(started: ProcessStarted) -> bool:
    here = (started.pid, started.host) == (os.getpid(), _host())
    return here and abs(_born(started.pid) - started.born) < 0.5


def fate_of(process: Process) -> Fate:
    if process.exited:
        return "exited"
    started = process.started
    if process.lost or started.pid == os.getpid():
        return "died"  # this process has abandoned that epoch
    return "alive" if is_alive(started) else "died"


def is_alive(started: ProcessStarted) -> bool:
    with contextlib.suppress(psutil.Error):
        # Process ids are reused, so the start time must match too.
        is_same = started.host == _host() and abs(_born(started.pid) - started.born) < 0.5
        return is_same and exists(started.pid)
    return False


def exists(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != "zombie"
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def user_mark(journal_id: str) -> str:
    return keyed_hash(journal_id)[:16]


def keyed_hash(text: str) -> str:
    """A hash keyed with the user's key, so that a reader of the journal cannot test guesses."""
    return hmac.new(_user_key(), text.encode(errors="replace"), hashlib.sha256).hexdigest()


def _born(pid: int) -> float:
    return psutil.Process(pid).create_time()


@functools.cache
def _host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:12]


def _user_key() -> bytes:
    return os.fsencode(os.environ.get(KEY_VARIABLE, "").strip()) or _stored_key()


@functools.cache
def _stored_key() -> bytes:
    """A random key in the user's data folder. If that fails, the login name and the host name."""
    path = place("user-key")
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"user-key.{os.getpid()}")
            draft.touch(mode=0o600)
            draft.write_text(secrets.token_hex(16))
            try:
                with contextlib.suppress(FileExistsError):
                    path.hardlink_to(draft)  # the first of several new processes wins
            finally:
                draft.unlink()
        return path.read_bytes()
    except OSError:
        return f"{_login()}@{socket.gethostname()}".encode()


def _login() -> str:
    with contextlib.suppress(OSError, KeyError):
        return getpass.getuser()
    return ""
