"""Which process and which user this is, and what became of another process."""

import contextlib
import functools
import getpass
import hashlib
import hmac
import os
import secrets
import socket

import psutil

from .._core.actions import Fate
from .._core.catalog import Process
from .._core.events import ProcessStarted
from .._records.folder import place


def this_process(journal_id: str) -> ProcessStarted:
    return ProcessStarted(
        pid=os.getpid(), born=_born(os.getpid()), host=_host(), user=user_mark(journal_id)
    )


def is_this(started: ProcessStarted) -> bool:
    here = (started.pid, started.host) == (os.getpid(), _host())
    return here and abs(_born(started.pid) - started.born) < 0.5


def fate_of(process: Process) -> Fate:
    if process.exited:
        return "exited"
    started = process.started
    if started.pid == os.getpid():
        return "died"  # whatever wrote under that epoch here has been abandoned
    with contextlib.suppress(psutil.Error):
        # Ids are reused, so the time of birth must agree too.
        if started.host == _host() and abs(_born(started.pid) - started.born) < 0.5:
            return "died" if psutil.Process(started.pid).status() == "zombie" else "alive"
    return "died"


def user_mark(journal_id: str) -> str:
    return keyed_hash(journal_id)[:16]


def keyed_hash(text: str) -> str:
    """Whoever reads the journal cannot use this to check a guess at the text."""
    return hmac.new(_user_key(), text.encode(errors="replace"), hashlib.sha256).hexdigest()


def _born(pid: int) -> float:
    return psutil.Process(pid).create_time()


@functools.cache
def _host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:12]


@functools.cache
def _user_key() -> bytes:
    """A random key kept in the user's own data folder, or else their name on this machine."""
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
        name = ""
        with contextlib.suppress(OSError, KeyError):
            name = getpass.getuser()
        return f"{name}@{socket.gethostname()}".encode()
