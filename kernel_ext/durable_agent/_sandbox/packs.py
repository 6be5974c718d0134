"""Converts chunks to the two events of a pack, and back."""

import base64
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pydantic import TypeAdapter

from .._core import events as e
from .entries import Malformed, id_of
from .snapshot import MissingSnapshot, chunks_needed

PACK = 4 * 2**20
"""A pack is stored once it has this many bytes. So no commit is large, and none waits long."""
LARGEST = 16 * PACK
_SAMPLE = 2**16
_from_base64 = TypeAdapter(bytes, config={"val_json_bytes": "base64"}).validate_python
"""Three times as fast as `base64.b64decode`, which would be a quarter of a restore."""


def packed(chunks: Mapping[str, bytes]) -> tuple[e.ChunksListed, e.ChunksStored]:
    data = b"".join(chunks.values())
    sample = data[len(data) // 2 :][:_SAMPLE]
    is_worth_it = len(data) < _SAMPLE or len(zlib.compress(sample, 1)) < 0.6 * len(sample)
    text = base64.b64encode(zlib.compress(data, 1 if is_worth_it else 0)).decode()
    return e.ChunksListed(sizes={k: len(v) for k, v in chunks.items()}), e.ChunksStored(
        size=len(text), data=text
    )


def in_packs(chunks: Iterable[tuple[str, bytes]]) -> Iterator[dict[str, bytes]]:
    pack, size = dict[str, bytes](), 0
    for name, chunk in chunks:
        pack[name] = chunk
        if (size := size + len(chunk)) >= PACK:
            yield pack
            pack, size = {}, 0
    if pack:
        yield pack


def unpacked(records: Sequence[e.Record]) -> dict[str, bytes]:
    """The chunks of a pack's stream. Each is checked against its hash."""
    match [record.event for record in records]:
        case [e.ChunksListed(sizes=sizes), e.ChunksStored(data=text)]:
            pass
        case _:
            raise Malformed("a pack lacks its list or its data")
    try:
        data = zlib.decompressobj().decompress(_from_base64(text), LARGEST)
    except (ValueError, zlib.error):
        raise Malformed("a pack's data cannot be decoded") from None
    chunks, at = {}, 0
    for name, size in sizes.items():
        chunks[name], at = data[at : at + size], at + size
        if id_of(chunks[name]) != name:
            raise Malformed("a chunk differs from its hash")
    return chunks


def incomplete(records: Iterable[e.Record], chunks: Mapping[str, bytes]) -> list[e.Record]:
    """The records of the snapshots that are the first to need a chunk that is not in `chunks`."""

    def get(name: str) -> bytes:
        if name not in chunks:
            raise MissingSnapshot(name, "these events")
        return chunks[name]

    taken: dict[str, e.Record] = {}
    for record in records:
        if isinstance(record.event, e.SnapshotTaken):
            taken.setdefault(record.event.snapshot, record)
    try:
        needed = chunks_needed(taken, get)
    except Malformed:
        return [*taken.values()]
    lacking = {snapshot for name, snapshot in needed.items() if name not in chunks}
    return [record for snapshot, record in taken.items() if snapshot in lacking]
