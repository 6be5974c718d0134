"""Checks the command or URL of an MCP server, and masks the secrets in its settings."""

import contextlib
import itertools
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from ..._core.data import MASK, Json, digest
from ..._core.errors import InvalidInput
from ..._secrets.known import learn
from ..._secrets.masking import mask
from ..._secrets.rule import SHORTEST, is_secret_name
from ..tools.folder import folder_path

Pairs = tuple[tuple[str, str], ...]
Command = str | Sequence[str | os.PathLike[str]]

_ORDINARY = re.compile(r".{0,7}|[a-z]{1,12}|https?://[\w.-]+(:\d+)?/?", re.DOTALL)
"""Common values, such as `8080`, `production` or a site's URL. Masking would damage results."""
_CREDENTIAL = re.compile(r"(?i)^(?:bearer|basic|token) +(\S+)$|://[^\s/:@]*:([^\s/]+)@")


@dataclass(frozen=True, repr=False)
class Address:
    """How to reach a server: a command to start, or a URL."""

    command: tuple[str, ...]
    cwd: Path | None
    env: Pairs
    url: str
    headers: Pairs
    sse: bool
    secrets: "Secrets" = field(compare=False)

    @property
    def label(self) -> str:
        """The program's name or the host. Arguments and the rest of a URL can contain keys."""
        if self.command:
            return Path(self.command[0]).name
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def identity(self) -> str:
        """A hash that identifies the server. Secrets are masked, so a new key keeps the hash."""
        where = [*self.command, self.label, urlsplit(self.url).path]
        return digest([str(self.cwd), *map(self.secrets.in_result, where)])


class Secrets:
    """Masks the values that a server was given, such as its variables and headers.

    Credentials are masked everywhere. Other values are masked only in the server's results and
    errors, and `_ORDINARY` values only in its errors.
    """

    def __init__(self, named: Iterable[tuple[str, str]]) -> None:
        in_results, in_errors = set[str](), set[str]()
        for name, value in named:
            inner = [part for found in _CREDENTIAL.findall(value) for part in found]
            for part, is_key in {value: is_secret_name(name), **dict.fromkeys(inner, True)}.items():
                is_path = Path(part).is_absolute() and os.path.lexists(part)
                if len(part) < 4 or is_path or part.lower() in ("true", "false"):
                    continue
                spellings = {part, repr(part)[1:-1], json.dumps(part)[1:-1]}
                in_errors |= spellings
                if is_key or not _ORDINARY.fullmatch(part):
                    in_results |= spellings
                learn(part if is_key else None, name)
        self._results, self._errors = _any_of(in_results), _any_of(in_errors)

    def in_error(self, text: str) -> str:
        return mask(self._errors.sub(MASK, text))

    def in_result(self, value: Json) -> Any:
        if isinstance(value, dict):
            return {self.in_result(key): self.in_result(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [*map(self.in_result, value)]
        return self._results.sub(MASK, value) if isinstance(value, str) else value


def _any_of(texts: set[str]) -> re.Pattern[str]:
    """Match any of the texts; short ones only as whole words (`postgres`, not `postgresql`)."""
    forms = [
        re.escape(text) if len(text) >= SHORTEST else rf"(?<!\w){re.escape(text)}(?!\w)"
        for text in sorted(texts, key=len, reverse=True)
    ]
    return re.compile("|".join(forms) or "(?!)")


def address_of(
    command: Command | None,
    cwd: str | os.PathLike[str] | None,
    env: Mapping[str, object] | None,
    url: str | None,
    headers: Mapping[str, object] | None,
    transport: str | None,
    filled_in: Pairs = (),
) -> Address:
    """Check the arguments of `MCPTools`, and make an `Address` from them.

    `filled_in` has the variables that `${...}` in a config file put into any of the arguments.
    """
    if (command is None) == (url is None):
        raise InvalidInput('Give either command=["program", ...] or url="https://...".')
    if url is None and (headers or transport):
        raise InvalidInput("headers= and transport= go with url=. A command takes env=.")
    if command is None and (env or cwd):
        raise InvalidInput("env= and cwd= go with command=. A URL takes headers=.")
    if transport not in (None, "http", "sse"):
        raise InvalidInput(f'transport is "http" or "sse", not {transport!r}.')
    variables = _pairs("env", env, r"[^=\0]+", r"[^\0]*")
    sent = _pairs("headers", headers, r"(?a)[\w!#$%&'*+.^`|~-]+", r"[\t -~]*")
    named = [*variables, *sent, *filled_in]
    if command is not None:
        folder = folder_path(cwd or ".")
        words = _words(command, folder, dict(variables).get("PATH"))
        options = [*itertools.pairwise(words), *(w.partition("=")[::2] for w in words)]
        named += [(key, value) for key, value in options if _is_secret_option(key)]
        return Address(words, folder, variables, "", (), False, Secrets(named))
    with contextlib.suppress(ValueError):
        parts = urlsplit(url := str(url).strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            named += [*parse_qsl(parts.query), ("password", unquote(parts.password or ""))]
            sse = transport == "sse" if transport else parts.path.rstrip("/").endswith("/sse")
            return Address((), None, (), url, sent, sse, Secrets(named))
    raise InvalidInput("url is an address that begins with http:// or https://. Check it.")


def _is_secret_option(word: str) -> bool:
    return bool(re.fullmatch(r"--[\w-]+", word)) and is_secret_name(word.lstrip("-"))


def _pairs(what: str, given: object, names: str, values: str) -> Pairs:
    """Check a dict against two patterns. Errors never quote a value, which may be a secret."""
    if not isinstance(given, Mapping | None):
        raise InvalidInput(f"{what} is a dict of names and values, not a {type(given).__name__}.")
    pairs = []
    for name, value in (given or {}).items():
        if not (isinstance(name, str) and re.fullmatch(names, name)):
            raise InvalidInput(f"A name in {what} is not legal. Keep names and values apart.")
        if not isinstance(value, str | int | float | os.PathLike):
            kind = "None. Is its variable set?" if value is None else "not text. Give a string."
            raise InvalidInput(f"In {what}, {name} is {kind}")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if what == "headers":
            text = text.strip()
        if not re.fullmatch(values, text):
            raise InvalidInput(f"In {what}, {name} has a character that cannot be sent. Remove it.")
        pairs.append((name, text))
    return tuple(sorted(pairs))


def _words(command: object, folder: Path, path: str | None) -> tuple[str, ...]:
    def find(program: str) -> bool:
        return bool(shutil.which(folder / program if os.sep in program else program, path=path))

    if not folder.is_dir():
        raise InvalidInput(f"The server's folder {folder} does not exist. Make it first.")
    if isinstance(command, os.PathLike) or (isinstance(command, str) and find(command)):
        command = [command]
    elif isinstance(command, str):
        with contextlib.suppress(ValueError):
            command = shlex.split(command, posix=os.name != "nt")
    listed = command if isinstance(command, list | tuple) else ()
    if not listed or not all(
        isinstance(w, str | os.PathLike) and "\0" not in str(w) for w in listed
    ):
        raise InvalidInput('command is a list of text, such as ["npx", "-y", "some-server"].')
    words = tuple(str(Path(w).expanduser()) if w[:2] == "~/" else w for w in map(str, listed))
    if not find(words[0]):
        program = re.split(r"[\s=]", Path(words[0]).name)[0]
        raise InvalidInput(
            f"The program {program!r} was not found. Install it, or give its full path, with "
            "each argument as an item of its own."
        )
    return words
