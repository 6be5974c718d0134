"""The chunks of snapshots. A journal stores them as events, so they go wherever it goes."""

import secrets
import threading
from collections.abc import Iterable, Mapping

from cachetools import LRUCache

from ..._core import events as e
from ..._core.snapshot_events import PACK_STREAM
from ..._runtime.engine import Engine
from ..._sandbox import packs
from ..._sandbox.entries import Bytes, Malformed, id_of
from ..._sandbox.snapshot import MissingSnapshot
from ..._sandbox.source import HoldsSecret, holds_secret

CACHED = 32 * 2**20
MOST_AT_ONCE = 200


class Chunks:
    """Any thread may use these methods, except where one says otherwise."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._cache = engine, engine.cache
        self.packs: dict[str, Mapping[str, int]] = {}
        """The size of each chunk of each pack, by the pack's stream, oldest first."""
        self._homes: dict[str, str] = {}
        self._catalog: object = None
        """The catalog that the index belongs to. A purge or a failed commit makes a new one."""
        self._recent = LRUCache[str, bytes](CACHED, getsizeof=lambda chunk: len(chunk) + 200)
        self._lock = threading.Lock()

    def index(self, *, again: bool = False) -> None:
        """Read the lists of the packs, if they may have changed. Call this on the commit loop."""
        cache = self._cache
        if self._catalog is cache.catalog and not again:
            return
        stored = cache.log.of_types([e.ChunksListed.TYPE]) if cache.log.attached else []
        listed = (r for r in [*stored, *cache.staged] if isinstance(r.event, e.ChunksListed))
        self.packs = {record.stream: record.event.sizes for record in listed}  # type: ignore[attr-defined]
        self._homes = {name: stream for stream, sizes in self.packs.items() for name in sizes}
        if self._catalog is not cache.catalog:
            with self._lock:
                self._recent.clear()
        self._catalog = cache.catalog

    def refresh(self) -> None:
        if self._catalog is not self._cache.catalog:
            self.engine.loop.call(self.index, reads=True)

    def has(self, name: str) -> bool:
        return name in self._homes

    def size_of(self, name: str) -> int | None:
        return self.packs.get(self._homes.get(name, ""), {}).get(name)

    def get(self, name: str) -> bytes:
        with self._lock:
            found = self._recent.get(name) if self._catalog is self._cache.catalog else None
        if found is not None:
            return found
        if threading.get_ident() == self._cache.owner:
            streams = self._read_from(name)
        else:
            streams = self.engine.loop.call(lambda: self._read_from(name), reads=True)
        loaded: dict[str, bytes] = {}
        for records in streams:
            try:
                loaded |= packs.unpacked(records)
            except Malformed:
                continue
        self.remember(loaded)
        if name not in loaded:
            raise MissingSnapshot(name, self.engine.path)
        return loaded[name]

    def remember(self, chunks: Mapping[str, bytes]) -> None:
        with self._lock:
            self._recent.update(chunks)

    def _read_from(self, name: str) -> Iterable[list[e.Record]]:
        """Read a chunk's pack, and the small ones after it, which are likely to be needed next."""
        self.index()
        if name not in self._homes:
            self.index(again=True)  # another process may have stored it
        if name not in self._homes:
            return []
        order, size = list(self.packs), 0
        streams: dict[str, list[e.Record]] = {}
        for stream in order[order.index(self._homes[name]) :][:MOST_AT_ONCE]:
            size += sum(self.packs[stream].values())
            if streams and size > packs.PACK:
                break
            streams[stream] = []
        for record in self._cache.log.streams([*streams]):
            streams[record.stream].append(record)
        return streams.values()

    def write(self, pack: tuple[e.ChunksListed, e.ChunksStored]) -> None:
        """Add a pack to the current commit. Call this on the commit loop."""
        self.index()
        stream = PACK_STREAM + secrets.token_hex(8)
        for event in pack:
            self.engine.write(stream, event)
        self.packs[stream] = pack[0].sizes
        self._homes |= dict.fromkeys(pack[0].sizes, stream)

    def store(self, chunks: Mapping[str, bytes]) -> None:
        """Store a pack in a commit of its own."""
        pack = packs.packed(chunks)
        self.engine.loop.call(lambda: self.write(pack), create=True)


class Draft:
    """The chunks of one new snapshot. The last of them are stored in the commit of its step."""

    def __init__(self, chunks: Chunks) -> None:
        chunks.refresh()
        self._chunks, self._used = chunks, set[str]()
        self._waiting, self._size = dict[str, bytes](), 0
        self._last: tuple[e.ChunksListed, e.ChunksStored] | None = None

    def size_of(self, name: str) -> int | None:
        size = len(self._waiting[name]) if name in self._waiting else self._chunks.size_of(name)
        if size is not None:
            self._used.add(name)
        return size

    def get(self, name: str) -> bytes:
        found = self._waiting.get(name)
        return self._chunks.get(name) if found is None else found

    def put(self, chunk: Bytes) -> str:
        """Raises `HoldsSecret`, because a chunk cannot be masked as events are."""
        if self.size_of(name := id_of(chunk)) is None:
            if holds_secret(chunk := bytes(chunk)):
                raise HoldsSecret
            self._waiting[name] = chunk
            self._used.add(name)
            self._size += len(chunk)
            if self._size >= packs.PACK:
                self.flush()
        return name

    def flush(self) -> None:
        if self._waiting:
            self._chunks.store(self._waiting)
            self._chunks.remember(self._waiting)
        self._waiting, self._size = {}, 0

    def close(self) -> None:
        """Encode what has not been stored, so that the commit loop need not."""
        self._last = packs.packed(self._waiting) if self._waiting else None

    def is_stored(self) -> bool:
        """False if a purge has erased a chunk meanwhile. Call this on the commit loop."""
        self._chunks.index()
        return all(name in self._waiting or self._chunks.has(name) for name in list(self._used))

    def commit(self) -> None:
        """Write the rest, on the commit loop."""
        if self._last:
            self._chunks.write(self._last)
            self._chunks.remember(self._waiting)
