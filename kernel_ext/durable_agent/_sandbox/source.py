"""`Source`: the user's folder as a sandbox gets it, without hidden files and without secrets."""

import hashlib
import itertools
import json
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from .._core.errors import InvalidInput, NotFound
from .._inputs.large import CHEAP, large_values
from .._inputs.ownership import Project, portable
from .._inputs.surroundings import SETTLED
from .._secrets import known
from .._secrets.masking import mask
from . import staging
from .entries import Bytes, Entry, Put, id_of, store_file
from .folders import Scanner, TooMuch, blocks_of


class HoldsSecret(Exception):
    """Bytes contain a secret of this process, so they must not be stored."""


class Listing(NamedTuple):
    entries: dict[str, Entry]
    digest: str
    left_out: list[str]
    """What a model would expect to find, but is not copied in."""


def digest_of(entries: Mapping[str, Entry]) -> str:
    return hashlib.sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest()


def holds_secret(chunk: Bytes) -> bool:
    if not (values := known.current().values):
        return False
    data = bytes(chunk)
    codecs = ("utf-8", "utf-16-le")
    return any(each.encode(codec, "replace") in data for each in values for codec in codecs)


def without_secrets(blocks: Iterable[bytes], *, forms: bool = True) -> Iterator[bytes]:
    """Mask the secrets in a text file. A mask would damage any other, so that raises instead."""
    blocks = iter(blocks)
    first, rest = next(blocks, b""), b""
    if b"\0" in first:
        for block in itertools.chain([first], blocks):
            if holds_secret(rest + block):
                raise HoldsSecret
            rest = block[-4096:]
            yield block
        return
    for block in itertools.chain([first], blocks, [b""]):
        rest += block
        # End at a line's end, and never inside a private key, which has many lines.
        end = rest.rfind(b"\n", 0, -8192) + 1 if block else len(rest)
        if block and (begun := rest.rfind(b"-----BEGIN", max(end - 8192, 0), end)) >= 0:
            end = begun
        if end:
            text, rest = rest[:end].decode(errors="surrogateescape"), rest[end:]
            yield mask(text, forms=forms).encode(errors="surrogateescape")


class Source(Scanner):
    def __init__(self, root: Path, most_bytes: int, is_private: Callable[[Path], bool]) -> None:
        super().__init__(str(root), most_bytes, SETTLED)
        self.path, self.is_private = root, is_private
        self._listing: Listing | None = None
        self._generation, self._seconds = -1, 0.0
        self._secrets: object = None
        self._left_out: list[str] = []

    @property
    def label(self) -> str:
        return f"{portable(self.path).removeprefix('./').rstrip('/')}/"

    def takes(self, path: str) -> bool:
        """Whether a path may be copied in or out, by its name alone."""
        *folders, name = path.split("/")
        if name.endswith(".ipynb") and self.path.joinpath(*folders) == Project.folder:
            return False  # the notebook changes whenever it is saved
        return not any(
            part.startswith(".") or part == "__pycache__" or known.is_env_file(part)
            for part in (*folders, name)
        )

    def admits(self, path: str, facts: os.stat_result) -> bool:
        if not self.takes(path):
            if known.is_env_file(path.rpartition("/")[2]):
                known.learn_file(self.path / path)
            return False
        if stat.S_ISLNK(facts.st_mode):
            target = (self.path / path).readlink()
            if target.is_absolute() or not Path(os.path.realpath(self.path / path)).is_relative_to(
                self.path
            ):
                self._left_out.append(path)
                return False
        return True

    def read(self, path: str, kind: str, put: Put = id_of) -> Entry | None:
        if self.is_private(self.path / path):
            return None
        try:
            return store_file(without_secrets(blocks_of(f"{self.root}/{path}")), put, kind)
        except HoldsSecret:
            return Entry("lost")

    def listing(self, *, again: bool = False) -> Listing:
        """The folder now. Like a large value, a large folder is read again only after the user's
        own code has run.
        """
        with staging.lock:
            is_old = again or self._generation != large_values.generation or self._seconds < CHEAP
            if self._listing is None or is_old:
                generation, started = large_values.generation, time.monotonic()
                self._listing = self._list()
                self._generation, self._seconds = generation, time.monotonic() - started
            return self._listing

    def _list(self) -> Listing:
        if not self.path.is_dir():
            raise NotFound(
                f"The sandbox's folder {self.path} is missing. Make it, or name another."
            )
        known.learn_folder(self.path)
        try:
            staging.finish(self.path)
        except OSError as error:
            raise InvalidInput(
                f"An earlier apply cannot be finished: {error.filename2 or error.filename}: "
                f"{error.strerror}. Fix that, or delete {self.path / staging.NAME} to give it up."
            ) from None
        try:
            while True:  # the scan may find a `.env` file, and so learn more secrets
                if self._secrets is not (secrets := known.current()):
                    self._secrets = secrets
                    self.forget()
                self._left_out = []
                found = self.scan(self.read)
                if secrets is known.current():
                    break
        except TooMuch as error:
            raise InvalidInput(
                f"The sandbox's folder {self.path} {error}. Name a smaller one, or raise disk_mb."
            ) from None
        except OSError as error:
            raise InvalidInput(
                f"{error.filename} cannot be copied into the sandbox: {error.strerror}. "
                "Make it readable, or move it."
            ) from None
        entries = {path: each for path, each in found.items() if each.kind != "lost"}
        left_out = sorted([*self._left_out, *found.keys() - entries.keys()])
        return Listing(entries, digest_of(entries), left_out)
