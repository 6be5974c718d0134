"""Works out which of a snapshot's changes go into the user's folder, and writes them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from .._core.data import MASK, digest
from .._core.errors import InvalidInput
from .._secrets.restoring import restore
from .entries import Changes, Entry, Put, chunks_of, id_of, is_plain_path, parents_of, store_file
from .folders import blocks_of
from .snapshot import Snapshot
from .source import Listing, Source, digest_of, without_secrets
from .staging import Staging


@dataclass
class Plan:
    listing: Listing
    """The user's folder when the plan was made."""
    writes: Changes = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    """The paths that the user has changed too."""
    skipped: list[str] = field(default_factory=list)
    """Links, hidden files and databases, and the removals that would lose data without them."""
    moved: dict[str, str] = field(default_factory=dict)
    """For each file with secrets that has been moved, its old path by its new one."""

    @property
    def mark(self) -> str:
        """Changes if the plan does, so that what is written is what a person has seen."""
        return digest([ascii(sorted(self.writes.items())), ascii(self.conflicts)])


def as_listed(entry: Entry | None, snapshot: Snapshot) -> Entry | None:
    """The entry that a snapshot's file would get in a `Listing`, which masks secrets."""
    if entry is None or not entry.is_file:
        return entry
    blocks = without_secrets(chunks_of(entry, snapshot.files.get_chunk))
    return store_file(blocks, id_of, entry.kind)


def plan_for(source: Source, snapshot: Snapshot) -> Plan:
    plan = Plan(source.listing(again=True))
    present = plan.listing.entries
    # What has been applied is applied again, if the user has put the earlier file back.
    again = snapshot.unapplied.differences(snapshot.base)
    found = {p: (old, snapshot.files.get(p)) for p, old, _ in again if present.get(p) == old}
    found = {p: (old, new) for p, old, new in snapshot.base.differences(snapshot.files)} | found
    for path, (old, new) in sorted(found.items()):
        here = present.get(path)
        if here == new or (here and here != old and here == as_listed(new, snapshot)):
            continue
        is_link = any(each and each.kind == "link" for each in (old, new))
        if (
            is_link
            or not (is_plain_path(path) and source.takes(path))
            or source.is_private(source.path / path)
        ):
            plan.skipped.append(path)
        elif not _has_folders(path, plan) and new:
            is_skipped = not set(plan.skipped).isdisjoint(parents_of(path))
            (plan.skipped if is_skipped else plan.conflicts).append(path)
        elif here != old or (here is None and os.path.lexists(source.path / path)):
            plan.conflicts.append(path)
        else:
            plan.writes[path] = new
    _keep_what_would_be_lost(plan, source, snapshot)
    for path in sorted(plan.writes, reverse=True):  # a folder goes only if it is left empty
        if present.get(path, Entry("")).kind != "folder":
            continue
        inside = (f"{path}/{each.name}" for each in (source.path / path).iterdir())
        if not all(each in plan.writes for each in inside) and plan.writes.pop(path):
            plan.conflicts.append(path)
    return plan


def _keep_what_would_be_lost(plan: Plan, source: Source, snapshot: Snapshot) -> None:
    """Skip each removal whose data has gone to a place that is not written, or was masked."""
    present = plan.listing.entries
    unwritten = {each.data for each in map(snapshot.files.get, plan.skipped) if each}
    has_database = any(source.is_private(source.path / path) for path in plan.skipped)
    arriving = {new.data: path for path, new in plan.writes.items() if new and new.is_file}
    for path, new in list(plan.writes.items()):
        if not ((old := present.get(path)) and old.is_file) or (new and new.is_file):
            continue
        is_masked = store_file(blocks_of(f"{source.root}/{path}"), id_of).data != old.data
        if is_masked and old.data in arriving:
            plan.moved[arriving.pop(old.data)] = path
        elif is_masked or has_database or old.data in unwritten:
            del plan.writes[path]
            (plan.conflicts if new else plan.skipped).append(path)


def after(plan: Plan, snapshot: Snapshot, put: Put) -> Snapshot:
    """The snapshot, with the record of the user's folder as the plan has left it."""
    found, skipped = snapshot.base.differences(snapshot.files), set(plan.skipped)
    applied = {path: new for path, _, new in found if path not in skipped}
    if not applied:
        return snapshot
    return replace(snapshot, base=snapshot.base.updated(applied, put), folder_digest="")


def _has_folders(path: str, plan: Plan) -> bool:
    """Whether everything above a path is a real folder, or will be."""
    above = (plan.writes.get(each, plan.listing.entries.get(each)) for each in parents_of(path))
    return all(each and each.kind == "folder" for each in above)


def carry_out(
    plan: Plan, source: Source, snapshot: Snapshot, announce: Callable[[str], None]
) -> None:
    """`announce` gets the folder's coming digest, before any file changes."""
    present, staging = plan.listing.entries, Staging(source.path)
    try:
        for path, new in sorted(plan.writes.items(), reverse=True):
            if (old := present.get(path)) and not (new and new.is_file and old.is_file):
                staging.add(path, "remove")
        for path, new in sorted(plan.writes.items()):
            if new and new.is_file:
                blocks = _with_secrets(path, new, present.get(path), source, snapshot)
                if path in plan.moved:
                    blocks = blocks_of(f"{source.root}/{plan.moved[path]}")
                staging.add_file(path, blocks, is_program=new.kind == "program")
            elif new:
                staging.add(path, "folder")
        coming = present | {path: as_listed(new, snapshot) for path, new in plan.writes.items()}
        announce(digest_of({path: each for path, each in coming.items() if each}))
        staging.commit()
    finally:
        staging.discard()


def _with_secrets(
    path: str, new: Entry, old: Entry | None, source: Source, snapshot: Snapshot
) -> Iterable[bytes]:
    """A file's new bytes, with the secrets that were masked when it was copied in."""
    blocks = chunks_of(new, snapshot.files.get_chunk)
    if not (old and old.is_file):
        return blocks
    data = b"".join(blocks)
    if MASK.encode() not in data:
        return [data]
    texts = (
        each.decode(errors="surrogateescape") for each in (data, (source.path / path).read_bytes())
    )
    try:
        return [restore(*texts).encode(errors="surrogateescape")]
    except InvalidInput as error:
        raise InvalidInput(f"{source.label}{path}: {error}") from None
