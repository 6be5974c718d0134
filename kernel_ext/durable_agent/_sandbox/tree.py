"""`Tree`: an immutable map from names to entries, stored as chunks.

It is a hash trie. So a change stores a few small nodes however many entries there are, equal maps
have equal ids, and a comparison reads only the nodes that differ.
"""

import functools
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .entries import Entry, Get, Malformed, Put, checked_entry, parsed

LEAF = 64
"""The most entries in a node. A larger map is split by the next digit of its names' hashes."""
DEEPEST = 8


class _Child(NamedTuple):
    id: str
    entries: int
    size: int


class _Node(NamedTuple):
    entries: dict[str, Entry]
    children: dict[str, _Child]


def _digits(name: str) -> str:
    return f"{zlib.crc32(name.encode(errors='surrogatepass')):08x}"


@functools.lru_cache(maxsize=2048)
def _parse(chunk: bytes) -> _Node:
    match parsed(chunk):
        case {"entries": dict(entries)} if entries:
            return _Node({name: checked_entry(each) for name, each in entries.items()}, {})
        case {"children": dict(children)} if children and all(map(_is_child, children.items())):
            return _Node({}, {digit: _Child(*each) for digit, each in children.items()})
    raise Malformed("a node of a tree has other fields than expected")


def _is_child(item: tuple[str, object]) -> bool:
    match item:
        case digit, [str(child), int(), int()]:
            return len(digit) == 1 and bool(child)
    return False


@dataclass(frozen=True)
class Tree:
    id: str
    """Empty for a tree with no entries."""
    get_chunk: Get
    prefix: str = ""
    """In a subtree, the digits that the hashes of all its names begin with."""

    @functools.cached_property
    def _node(self) -> _Node:
        node = _parse(self.get_chunk(self.id)) if self.id else _Node({}, {})
        # Without this check, a few forged nodes could stand for a tree of any size.
        first = next(iter(node.entries), None)
        if len(self.prefix) > DEEPEST or (first and not _digits(first).startswith(self.prefix)):
            raise Malformed("a node of a tree is in the wrong place")
        return node

    def _below(self, digit: str) -> "Tree":
        child = self._node.children.get(digit)
        return Tree(child.id if child else "", self.get_chunk, self.prefix + digit)

    def subtrees(self) -> list["Tree"]:
        return [*map(self._below, self._node.children)]

    def own_entries(self) -> Mapping[str, Entry]:
        return self._node.entries

    @property
    def count(self) -> int:
        return len(self._node.entries) + sum(c.entries for c in self._node.children.values())

    @property
    def size(self) -> int:
        """The total size of the entries, in bytes."""
        entries, children = self._node
        return sum(e.size for e in entries.values()) + sum(c.size for c in children.values())

    def get(self, name: str) -> Entry | None:
        if self._node.children:
            return self._below(_digits(name)[len(self.prefix) :][:1]).get(name)
        return self._node.entries.get(name)

    def entries(self) -> dict[str, Entry]:
        found = dict(self._node.entries)
        for subtree in self.subtrees():
            found |= subtree.entries()
        return found

    def differences(self, new: "Tree") -> Iterator[tuple[str, Entry | None, Entry | None]]:
        """Yield each name whose entry differs, with its entries here and in `new`."""
        if self.id == new.id:
            return
        if self._node.children and new._node.children:
            for digit in self._node.children | new._node.children:
                yield from self._below(digit).differences(new._below(digit))
            return
        before, after = self.entries(), new.entries()
        for name in before | after:
            if before.get(name) != after.get(name):
                yield name, before.get(name), after.get(name)

    def updated(self, changes: Mapping[str, Entry | None], put: Put) -> "Tree":
        if not changes:
            return self
        if self._node.children:
            return self._with_children(changes, put)
        entries = {name: each for name, each in {**self._node.entries, **changes}.items() if each}
        if len(entries) > LEAF and len(self.prefix) < DEEPEST:
            return self._empty()._with_children(entries, put)
        return self._stored({"entries": entries}, put) if entries else self._empty()

    def _with_children(self, changes: Mapping[str, Entry | None], put: Put) -> "Tree":
        groups: dict[str, dict[str, Entry | None]] = defaultdict(dict)
        for name, entry in changes.items():
            groups[_digits(name)[len(self.prefix)]][name] = entry
        changed = {digit: self._below(digit).updated(some, put) for digit, some in groups.items()}
        children = self._node.children | {
            digit: _Child(tree.id, tree.count, tree.size) for digit, tree in changed.items()
        }
        if sum(child.entries for child in children.values()) <= LEAF:
            return self._empty().updated({**self.entries(), **changes}, put)
        return self._stored({"children": {d: c for d, c in children.items() if c.id}}, put)

    def _empty(self) -> "Tree":
        return Tree("", self.get_chunk, self.prefix)

    def _stored(self, node: object, put: Put) -> "Tree":
        chunk = json.dumps(node, sort_keys=True, separators=(",", ":")).encode()
        return Tree(put(chunk), self.get_chunk, self.prefix)
