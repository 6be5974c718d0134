"""Tracks the files and folders that a call reads and writes from Python, with an audit hook."""

import contextlib
import functools
import os
import re
import stat
import sys
import time
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any

from xxhash import xxh3_128

from .._core.inputs import ABSENT, Kind, variable_of
from .._records.folder import place
from .._secrets import known
from .namespace import namespace
from .ownership import PACKAGE, STANDARD_LIBRARY, is_installed, located, portable
from .reading import UNSET, hash_environment, hash_of
from .values import type_name

_BUILT_IN_TOOLS = str(PACKAGE / "_integrations" / "tools")
MOST_FILES = 10_000
SETTLED = 2.0
"""File timestamps are coarse, so they are trusted only once they are this many seconds old."""

_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/", "/run/")
_UNTRACKED = re.compile(
    r"\.(pyc|pem|key|env)$|\.duckdb($|\.)|^\.env|^(__pycache__|\.ipynb_checkpoints)$"
    r"|(?i:(^|[._-])(secrets?|credentials|password|token|api.?key)($|\.))"
)
"""The names of files that are never inputs: credentials, journals and caches."""

_names: dict[Path, set[str]] = {}
"""By path, the input names of the files and folders that have been read.

A change to any other path makes no result out of date.
"""


class Surroundings:
    """The files, folders and notebook variables that one call has read or written."""

    def __init__(self) -> None:
        self.hashes: dict[str, str] = {}
        self.is_incomplete = False
        self._written: set[Path] = set()
        self._before: dict[str, str | None] = {}

    def start(self) -> None:
        """Start tracking in this context.

        Threads and programs that the call starts are not seen.
        """
        _install()
        _current.set(self)

    def stop(self) -> list[tuple[str, str, str]]:
        """Stop tracking. Returns each input that the call changed, with its old and new hash."""
        _current.set(None)
        read = ((name, before) for name, before in self._before.items() if before)
        return [(n, before, now) for n, before in read if (now := hash_named(n) or "") != before]

    def read(self, name: str) -> None:
        if name in self.hashes:
            return
        if len(self.hashes) >= MOST_FILES:
            self.is_incomplete = True
        elif digest := self._before.get(name) or hash_named(name):
            self.hashes[name] = digest

    def read_path(self, kind: Kind, path: Path) -> None:
        """Record a path as an input, unless the call itself has written it."""
        if path.absolute() not in self._written:
            self.read(f"{kind}:{portable(path)}")

    def write(self, path: Path) -> None:
        self._written.add(path)
        for name in [*_names.get(path, ()), *_names.get(path.parent, ())]:
            if name not in self._before:
                self._before[name] = self.hashes.get(name) or hash_named(name)


_current: ContextVar[Surroundings | None] = ContextVar("durable_agent_inputs", default=None)


def note_read(kind: Kind, variable: str) -> None:
    """Record that a notebook tool read a variable.

    It learns which ones it needs only as it runs.
    """
    if surroundings := _current.get():
        surroundings.read(f"{kind}:{variable}")


def hash_named(name: str) -> str | None:
    """The current hash of an input that can be found by its name alone, and otherwise None."""
    kind, _, rest = name.partition(":")
    if kind in (Kind.FILE, Kind.FOLDER):
        _names.setdefault(located(rest).absolute(), set()).add(name)
        token = _current.set(None)
        try:
            return _hash_file(located(rest)) if kind == Kind.FILE else _hash_folder(located(rest))
        except (OSError, ValueError):
            return ABSENT
        finally:
            _current.reset(token)
    if kind == Kind.ENVIRONMENT:
        return hash_environment(rest)
    if kind == Kind.CODE or (variable := variable_of(name)) is None:
        return None
    value = namespace().get(variable, UNSET)
    if kind == Kind.TYPE and value is not UNSET:
        value = type_name(type(value))
    return hash_of(value, variable).digest


def _hash_file(path: Path) -> str | None:
    facts = path.stat()
    if not stat.S_ISREG(facts.st_mode):
        return None
    is_settled = time.time() - facts.st_ctime > SETTLED
    version = facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
    return _hash_version(path, version) if is_settled else _hash_version.__wrapped__(path, version)


@functools.lru_cache(maxsize=2 * MOST_FILES)
def _hash_version(path: Path, version: object) -> str:
    hashed = xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            hashed.update(block)
    return hashed.hexdigest()


def _hash_folder(path: Path) -> str:
    names = (entry.name for entry in path.iterdir() if not _UNTRACKED.search(entry.name))
    return hash_of(sorted(names)).digest


def _is_tracked(path: Path) -> bool:
    if path.as_posix().startswith(_SYSTEM) or _UNTRACKED.search(path.name):
        return False
    # Hidden folders in the home folder contain libraries' settings, keys and caches.
    is_hidden = portable(path).startswith("~/.") or path.is_relative_to(Path.home() / ".cache")
    return not (is_hidden or path.is_relative_to(place()) or is_installed(str(path)))


def _is_the_calls_own(frame: FrameType | None) -> bool:
    """Whether the call itself accessed the file, and not an import, a traceback or this package."""
    while frame:
        file = frame.f_code.co_filename
        if file.startswith("<frozen importlib") or file.endswith("linecache.py"):
            return False
        is_standard = (
            file.startswith(("<frozen", str(STANDARD_LIBRARY))) and "-packages" not in file
        )
        if not is_standard:
            return not file.startswith(str(PACKAGE)) or file.startswith(_BUILT_IN_TOOLS)
        frame = frame.f_back
    return True


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and (surroundings := _current.get()):
        with contextlib.suppress(Exception):  # an error here would fail the user's call
            if _is_the_calls_own(sys._getframe(1)):
                _note(surroundings, event, arguments)


def _note(surroundings: Surroundings, event: str, arguments: tuple[Any, ...]) -> None:
    given = [each or "." for each in arguments[: 2 if event == "os.rename" else 1]]
    for path in [Path(os.fsdecode(each)) for each in given if not isinstance(each, int)]:
        if event == "open" and known.is_env_file(path.name):
            known.learn_file(path.absolute())
        if not _is_tracked(path.absolute()):
            continue
        if event in ("os.listdir", "os.scandir"):
            surroundings.read_path(Kind.FOLDER, path)
            continue
        flags = arguments[2] if event == "open" else os.O_WRONLY
        if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL | os.O_APPEND):
            surroundings.read_path(Kind.FILE, path)
        if flags & (os.O_WRONLY | os.O_RDWR):
            surroundings.write(path.absolute())


@functools.cache
def _install() -> None:
    sys.addaudithook(_audit)
