"""The events that store a sandbox's files and variables. `events` exports them."""

from dataclasses import field
from typing import Literal

from .event import Event, event
from .settings import Frozen

PACK_STREAM = "pack:"
"""The start of the name of a stream that has one `ChunksListed`, and then one `ChunksStored`."""


class Difference(Frozen):
    """How one file or variable differs between two snapshots, described for a person."""

    kind: Literal["file", "variable"]
    name: str
    change: Literal["added", "changed", "removed"]
    about: str = ""
    diff: str = ""


@event
class SnapshotTaken(Event):
    """The sandbox as a step left it. It is in the commit of the step's outcome."""

    TYPE = "step.snapshot"
    VALUE = "differences"
    step: int | None = None
    """None after `apply`, which changes only the record of what the user's folder has."""
    snapshot: str
    """The SHA-256 of the chunk that describes the snapshot."""
    differences: list[Difference] = field(default_factory=list)
    more: int = 0
    """The number of differences that are not listed."""


@event
class ChunksListed(Event):
    """The chunks in a pack. They are listed apart, so that finding one reads no data."""

    TYPE = "chunks.listed"
    sizes: dict[str, int]
    """Each chunk's size in bytes, by its SHA-256, in the order in which they are stored."""


@event
class ChunksStored(Event):
    TYPE = "chunks.stored"
    VALUE = "data"
    size: int
    """The length of `data`."""
    data: str
    """The chunks, joined, compressed with zlib and encoded as base64."""
