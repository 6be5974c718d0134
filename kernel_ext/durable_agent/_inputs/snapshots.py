"""Saves and restores snapshots: pickled values in the user's private data folder, named by hash."""

import contextlib
import functools
import inspect
import io
import linecache
import marshal
import os
import pickle
import secrets
import sys
from collections import deque
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from types import CellType, FunctionType
from typing import IO, Any

import cloudpickle
from cachetools import LRUCache
from xxhash import xxh3_128_hexdigest

from .._core.inputs import ABSENT
from .._records.folder import place
from .._secrets import known
from .libraries import is_a
from .namespace import namespace
from .reading import UNSET, Slot, hash_of
from .values import Hashed, hash_value, is_handle, is_users_class

LIMIT_VARIABLE = "DURABLE_AGENT_SNAPSHOT_MB"
LIMIT_MB = 512

_refused: LRUCache[tuple[str, str], bool] = LRUCache(1024)
"""Values that could not be saved, so that they are not written out again at each prompt."""


@functools.lru_cache(maxsize=1024)
def keyed(journal: str, digest: str) -> str:
    """A hash as a journal stores it. It reveals nothing about the values of other journals."""
    return digest if digest == ABSENT else xxh3_128_hexdigest(f"{journal}/{digest}".encode())[:20]


def folder_of(journal: str) -> Path:
    return place("snapshots", xxh3_128_hexdigest(journal.encode()))


class Snapshots:
    """A collection of a journal's snapshots: "values" of unfinished runs, or "changes" by calls."""

    def __init__(self, journal: str, collection: str) -> None:
        self._journal, self._folder = journal, folder_of(journal) / collection

    def _path(self, digest: str) -> Path:
        return self._folder / (digest if digest.isalnum() else "none")

    def has(self, digest: str) -> bool:
        return self._path(digest).exists()

    def save(
        self,
        digest: str,
        value: object,
        name: str | None = None,
        check: Callable[[], bool] = lambda: True,
    ) -> None:
        """Save a snapshot, unless the value is unpicklable, contains a secret or is too large."""
        if value is UNSET or self.has(digest) or (self._journal, digest) in _refused:
            return
        draft = self._folder / f".{secrets.token_hex(8)}"
        try:
            place().mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.parent.parent.mkdir(mode=0o700, exist_ok=True)
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    _dump(value, _left_out(hash_of(value, name)), _Guard(file))
                if check():
                    draft.replace(self._path(digest))
            finally:
                draft.unlink(missing_ok=True)
        except OSError:
            pass
        except Exception:
            _refused[self._journal, digest] = True

    def save_if_unchanged(self, digest: str, value: object, name: str) -> None:
        """Save a value that other threads may be changing, only if it still has this hash."""
        before = hash_of(value, name).digest
        if not self.has(digest) and keyed(self._journal, before) == digest:
            self.save(
                digest,
                value,
                name,
                check=lambda: (now := hash_value(value, name)) is not None and now.digest == before,
            )

    def discard(self, digest: str) -> None:
        with contextlib.suppress(OSError):
            self._path(digest).unlink()

    def restore(self, digest: str, slot: Slot, name: str | None, *, in_place: bool) -> bool:
        """Restore a snapshot into a slot. Returns whether the slot now has that value.

        Live objects and credentials are not in the snapshot, and are taken from the present value.
        """
        present = slot.get()
        try:
            value = UNSET
            if digest != ABSENT:
                with self._path(digest).open("rb") as file:
                    value = _Unpickler(file, _left_out(hash_of(present, name))).load()
            if not self._is(value, name, digest):
                return False
            if in_place and type(present) is type(value):
                _overwrite(present, value)
            if not self._is(present, name, digest):
                slot.set(value)
        except Exception:
            return False
        return True

    def _is(self, value: object, name: str | None, digest: str) -> bool:
        return keyed(self._journal, hash_of(value, name, again=True).digest) == digest

    def keep_only(self, digests: Collection[str]) -> None:
        with contextlib.suppress(OSError):
            for path in list(self._folder.iterdir()):
                if path.name not in digests and not _is_being_written(path):
                    path.unlink(missing_ok=True)


def _is_being_written(path: Path) -> bool:
    """Whether a file is a recent draft. A killed process's draft is much older than its folder."""
    return path.name[0] == "." and path.parent.stat().st_mtime - path.stat().st_mtime < 600


def _left_out(hashed: Hashed) -> list[object]:
    return [*hashed.opaque, *filter(is_handle, hashed.reached)]


def _overwrite(present: Any, value: Any) -> None:
    """Change an object in place, so that every reference to it sees the change, as originally."""
    if isinstance(present, list | deque | bytearray):
        present.clear()
        present.extend(value)
    elif isinstance(present, dict | set):
        present.clear()
        present.update(value)
    elif is_a(present, "numpy.ndarray") and present.shape == value.shape:
        present[...] = value
    elif is_a(present, "pandas.NDFrame", "polars.DataFrame"):
        present.__setstate__(value.__getstate__())
    if hasattr(present, "__dict__") and is_users_class(type(present)):
        vars(present).clear()
        vars(present).update(vars(value))


class _Guard(io.RawIOBase):
    """A file wrapper that refuses to write a known secret, or more than the size limit."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._secrets = file, [secret.encode() for secret in known.current().values]
        self._room = float(os.environ.get(LIMIT_VARIABLE) or LIMIT_MB) * 2**20

    def write(self, data: Any) -> int:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self._room -= view.nbytes
        if self._room < 0:
            raise ValueError("It is too large.")
        if self._secrets and any(map(bytes(view).__contains__, self._secrets)):
            raise ValueError("It holds a secret.")
        return self._file.write(view)


def _dump(value: object, left_out: Sequence[object], file: Any) -> None:
    places = {id(each): [len(left_out), place] for place, each in enumerate(left_out)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, each: Any) -> Any:
            """Refer to the notebook's classes and functions by name where possible.

            A function that cannot be referred to by name is stored with its code.
            """
            is_code = isinstance(each, type | FunctionType)
            if is_code and each.__module__ == "__main__":
                if each is not value and each.__qualname__ in namespace():
                    return _defined, (each.__qualname__,)
                if isinstance(each, FunctionType):
                    cells = [cell.cell_contents for cell in each.__closure__ or ()]
                    defaults = each.__defaults__, each.__kwdefaults__
                    # Only the function's own lines: the rest of its cell can contain anything.
                    lines = ["\n"] * (each.__code__.co_firstlineno - 1) + _source_of(each)
                    code = sys.version, marshal.dumps(each.__code__), lines
                    return _function, (*code, *defaults, cells)
            return super().reducer_override(each)

    class Careful(Pickler):
        def persistent_id(self, each: object) -> object:
            return places.get(id(each))

    (Careful if places else Pickler)(file, protocol=5).dump(value)


def _source_of(function: FunctionType) -> list[str]:
    try:
        return inspect.getsourcelines(function)[0]
    except OSError:
        return []


def _defined(name: str) -> object:
    return namespace()[name]


def _function(
    version: str, code: bytes, lines: list[str], defaults: Any, by_name: Any, cells: list[object]
) -> object:
    if version != sys.version:
        raise pickle.UnpicklingError("Another version of Python compiled the function.")
    file = f"<restored {secrets.token_hex(4)}>"
    linecache.cache[file] = sum(map(len, lines)), None, lines, file  # hashing needs the source
    compiled, closure = marshal.loads(code).replace(co_filename=file), tuple(map(CellType, cells))
    function = FunctionType(compiled, namespace(), None, defaults, closure)
    function.__kwdefaults__ = by_name
    return function


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], left_out: Sequence[object]) -> None:
        super().__init__(file)
        self._left_out = left_out

    def persistent_load(self, reference: Any) -> object:
        count, place = reference
        if count != len(self._left_out):
            raise pickle.UnpicklingError("The present value has other live objects.")
        return self._left_out[place]
