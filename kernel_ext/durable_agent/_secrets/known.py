"""The secrets that this process knows by value: from its environment, `.env` files and clients."""

import contextlib
import functools
import io
import json
import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from .._core.data import MASK, encode
from .._core.errors import InvalidInput
from .._text import read_text
from . import rule

LARGEST_FILE = 1_000_000

_ENV_FILE = re.compile(r"(?i)\.env(rc|[._-].*)?|.+\.env")
_SAMPLE = re.compile(r"(?i)example|sample|template")


@dataclass(frozen=True)
class Secrets:
    """An immutable set of known secrets, so any thread can read it."""

    values: frozenset[str] = frozenset()
    """The secrets that are masked wherever they appear, in plain and escaped forms."""
    named: frozenset[tuple[str, str]] = frozenset()
    """The secrets that look like ordinary text. Each is masked only where it follows its name."""

    @functools.cached_property
    def hints(self) -> tuple[str, ...]:
        """Strings for a quick test. A text with a known secret, or its JSON, contains one."""
        texts = {*self.values, *(name for name, _ in self.named)}
        return tuple(texts | {encode(text)[1:-1] for text in texts})


class _Registry:
    def __init__(self) -> None:
        self.secrets = Secrets()
        self.environment: object = None
        self.files: dict[Path, object] = {}
        self.lock = threading.RLock()


_registry = _Registry()


def forget_all() -> None:
    """Forget every known secret. Only tests use this."""
    global _registry
    _registry = _Registry()


def _after_fork() -> None:
    _registry.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def current() -> Secrets:
    """The known secrets, updated if the environment has changed.

    Code may set a variable at any time. Comparing the raw table is fast enough to do on each call.
    """
    # Every public way to read the environment decodes each variable.
    table = os.environ._data  # type: ignore[attr-defined]  # noqa: SLF001
    if table != _registry.environment:
        with _registry.lock:
            seen = dict(table)
            learn_settings({os.fsdecode(name): os.fsdecode(value) for name, value in seen.items()})
            _registry.environment = seen
    return _registry.secrets


def learn(secret: str | None, name: str = "key") -> None:
    """Register a value that is certainly a credential, such as a model's API key."""
    if not secret or secret == MASK or not rule.is_distinctive(name, secret):
        return
    spellings = {secret, quote(secret, "", errors="replace"), repr(secret)[1:-1]}
    spellings |= {json.dumps(secret)[1:-1], encode(secret)[1:-1]}
    with _registry.lock:
        known = _registry.secrets
        if not spellings <= known.values:
            _registry.secrets = Secrets(known.values | spellings, known.named)


def learn_settings(settings: Mapping[str, str], *, is_env_file: bool = False) -> None:
    """Register the secrets among environment variables or the settings of a `.env` file.

    A `.env` file is meant for secrets, so there a random-looking value is a secret under any name.
    """
    values = {name: value.strip() for name, value in settings.items()}
    # A password that is also the user's or the database's name is an ordinary word.
    public = {value for name, value in values.items() if not rule.is_secret_name(name)}
    for name, value in values.items():
        inner = [value[start:end] for start, end in rule.forms_in(value)]
        for part in inner:
            if value.count(part) == 1:
                learn(part, "password")
                learn(unquote(part), "password")
        if inner and "://" in value:
            continue
        if rule.is_secret_setting(name, value):
            if rule.is_distinctive(name, value) and (value not in public or len(value) >= 16):
                learn(value, name)
                learn(value.rpartition(" ")[2] if value.startswith("Bearer ") else None)
            elif len(value) >= 4:
                _learn_beside_name(name, value)
        elif is_env_file and rule.looks_random(value) and not os.path.lexists(value):
            learn(value)


def _learn_beside_name(name: str, value: str) -> None:
    with _registry.lock:
        known = _registry.secrets
        if (name, value) not in known.named:
            _registry.secrets = Secrets(known.values, known.named | {(name, value)})


def is_env_file(name: str) -> bool:
    return bool(_ENV_FILE.fullmatch(name)) and not _SAMPLE.search(name)


def learn_file(path: Path) -> None:
    """Register the secrets in a `.env` file, if it has changed since it was last read.

    A file that cannot be read is ignored, since its contents cannot leak.
    """
    with contextlib.suppress(OSError, InvalidInput), _registry.lock:
        facts = path.stat()
        version = facts.st_ino, facts.st_size, facts.st_mtime_ns
        if _registry.files.get(path) == version:
            return
        _registry.files[path] = version  # set first: opening the file may call this function again
        if path.is_file() and facts.st_size <= LARGEST_FILE:
            from dotenv.parser import parse_stream

            lines = parse_stream(io.StringIO(read_text(path)))
            settings = {line.key: line.value for line in lines if line.key and line.value}
            learn_settings(settings, is_env_file=True)


def learn_folder(folder: Path | None = None) -> None:
    """Read a folder's `.env`-style files, and the `.env` of each folder above it.

    The default is the working folder.
    """
    with contextlib.suppress(OSError):
        folder = folder or Path.cwd()
        for path in _env_files(folder, folder.stat().st_mtime_ns):
            learn_file(path)


@functools.lru_cache(maxsize=64)
def _env_files(folder: Path, version: int) -> list[Path]:
    own = [path for path in folder.iterdir() if is_env_file(path.name)]
    return [*own, *filter(os.path.exists, (above / ".env" for above in folder.parents))]
