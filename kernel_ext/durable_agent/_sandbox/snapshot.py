"""`Snapshot`: a sandbox's files and variables at one moment, and the inputs that they came from."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .._core.errors import JournalError
from .entries import CHUNK, Get, Malformed, Put, parsed, parts_of
from .tree import Tree


class MissingSnapshot(JournalError):
    def __init__(self, chunk: str, journal: object) -> None:
        super().__init__(
            f"A part of the sandbox's snapshot ({chunk[:12]}) is missing from {journal}, or is "
            "damaged. Nothing was run. `durable-agent check` lists the steps that are affected. "
            "Restore the journal from a copy, or fork at an earlier step."
        )


@dataclass(frozen=True)
class Snapshot:
    files: Tree
    variables: Tree
    base: Tree
    """The user's files as they were copied in or applied. `apply` writes what differs from them."""
    unapplied: Tree
    """`base` as it was before `apply`. If the user puts that back, the changes apply again."""
    given: Tree
    """The user's variables as they were copied in."""
    folder: str = ""
    """The user's folder, as it is shown."""
    folder_digest: str = ""

    def as_given(self) -> "Snapshot":
        return replace(self, files=self.base, variables=self.given)

    @staticmethod
    def load(snapshot: str | None, get: Get) -> "Snapshot":
        if snapshot is None:
            return Snapshot(empty := Tree("", get), empty, empty, empty, empty)
        match parsed(get(snapshot)):
            case {
                "files": str(files),
                "variables": str(variables),
                "base": str(base),
                "folder": str(folder),
                "folder_digest": str(digest),
                "unapplied": str(unapplied),
                "given": str(given),
            }:
                own = Tree(files, get), Tree(variables, get)
                users = Tree(base, get), Tree(unapplied, get), Tree(given, get)
                return Snapshot(*own, *users, folder, digest)
        raise Malformed("a snapshot has other fields than expected")

    def store(self, put: Put) -> str:
        fields = {k: v.id if isinstance(v, Tree) else v for k, v in vars(self).items()}
        return put(json.dumps(fields, sort_keys=True).encode())


def chunks_needed(snapshots: Iterable[str], get: Get) -> dict[str, str]:
    """The id of each chunk that the snapshots need, with the first snapshot that needs it.

    A chunk that cannot be read is included, but those that it refers to cannot be known.
    """
    needed: dict[str, str] = {}
    walked: set[str] = set()

    def walk(tree: Tree, snapshot: str) -> None:
        if not tree.id or tree.id in walked:
            return
        walked.add(tree.id)
        needed.setdefault(tree.id, snapshot)
        try:
            for subtree in tree.subtrees():
                walk(subtree, snapshot)
            entries = [entry for entry in tree.own_entries().values() if entry.data]
        except MissingSnapshot:
            return
        for entry in entries:
            needed.setdefault(entry.data, snapshot)
            if (entry.kind == "value" or entry.size > CHUNK) and entry.data not in walked:
                walked.add(entry.data)
                try:
                    parts = parts_of(entry, get)
                except MissingSnapshot:
                    continue
                for part in parts:
                    needed.update({each: snapshot for each in part if each not in needed})

    for snapshot in snapshots:
        needed.setdefault(snapshot, snapshot)
        try:
            loaded = Snapshot.load(snapshot, get)
        except MissingSnapshot:
            continue
        for tree in (loaded.files, loaded.variables, loaded.base, loaded.unapplied, loaded.given):
            walk(tree, snapshot)
    return needed
