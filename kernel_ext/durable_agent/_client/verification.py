"""Verifies a journal, and saves the readable part of a damaged one."""

import itertools
import secrets
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from .._core import events as e
from .._core.audit import audit
from .._core.documents import DocumentLog
from .._core.errors import InvalidInput, JournalError
from .._core.fold import fold
from .._core.snapshot_events import PACK_STREAM
from .._features.built_in import PROJECTIONS
from .._runtime import quarantine
from .._runtime.engine import Engine
from .._storage.address import Address, Url
from .._storage.backends import log_for
from .._storage.duckdb.inspection import Reading, read_copy, write_new
from .._storage.rows import Row, decode_row, encode_row, is_known


@dataclass
class JournalReport:
    problems: list[str] = field(default_factory=list)
    missing: str | None = None
    sessions: dict[str, str] = field(default_factory=dict)
    """The names of the sessions that can be read, by id."""
    rows: list[Row] = field(default_factory=list)
    """The rows that are intact and do not depend on any damaged row."""


def check(path: Path) -> JournalReport:
    return _build_report(read_copy(path), path)


def check_server(url: Url) -> JournalReport | None:
    """Verify a journal on a server. Returns None if the database has no journal."""
    log_for(url)  # raises if the optional dependencies are missing
    from .._storage.postgres.maintenance import read_all

    reading = read_all(url)
    return _build_report(reading, url) if reading else None


def accept_restored(engine: Engine) -> None:
    """Record that the database was restored from a backup, and pause its runs.

    The database itself shows no sign of a restore, so the operator must report it.
    """

    def accept() -> None:
        if engine.cache.log.attached:
            engine.transaction.register_process()  # raises for a user who may only read
            engine.cache.log.accepted = True
            quarantine.pause_if_in_doubt(engine.transaction)

    engine.loop.call(accept)


def _build_report(reading: Reading, path: Address) -> JournalReport:
    found = JournalReport(reading.problems, reading.missing)
    rows = [row for _, row in sorted(reading.rows.items())]
    values = {row.hash: row.value for row in rows if row.type == "value"}
    streams: dict[str, list[e.Record]] = defaultdict(list)
    for row in rows:
        if row.type == "value" or (row.hash and row.hash not in values):
            continue
        if not is_known(row.type, row.version):
            raise JournalError(f"{path} holds {row.type!r} events. Upgrade durable-agent.")
        try:
            streams[row.stream].append(
                decode_row(row._replace(value=values.get(row.hash, row.value)))
            )
        except JournalError:
            found.problems.append(f"Event {row.seq} of stream {row.stream} cannot be read.")

    histories: dict[str, list[e.Record]] = {}
    kept = {e.JOURNAL_STREAM: streams.pop(e.JOURNAL_STREAM, [])}
    stored = {s: streams.pop(s) for s in list(streams) if s.startswith(PACK_STREAM)}
    for stream, records in streams.items():
        kept[stream] = _intact_part(stream, records, histories, found)
    if stored or any(row.type == e.SnapshotTaken.TYPE for row in rows):
        kept |= _intact_packs(stored, kept, found)
    places = {(record.stream, record.seq) for records in kept.values() for record in records}
    intact = [row for row in rows if (row.stream, row.seq) in places]
    hashes = {row.hash for row in intact}
    shared = [row for row in rows if row.type == "value" and row.hash in hashes]
    found.rows = [*shared, *_unknown_processes(kept, found), *intact]
    return found


def _intact_packs(
    stored: dict[str, list[e.Record]], others: dict[str, list[e.Record]], found: JournalReport
) -> dict[str, list[e.Record]]:
    """Check each chunk against its hash, and that each snapshot has all its chunks."""
    from .._sandbox import packs
    from .._sandbox.entries import Malformed

    intact, chunks = {}, dict[str, bytes]()
    for stream, records in stored.items():
        try:
            chunks |= packs.unpacked(records)
            intact[stream] = records
        except Malformed as error:
            found.problems.append(f"The stream {stream} is damaged: {error}.")
    for record in packs.incomplete(itertools.chain(*others.values()), chunks):
        name, step = found.sessions.get(record.stream), getattr(record.event, "step", None)
        when = f", from step {step} on" if step else ""
        found.problems.append(f"{name!r} lacks a part of its sandbox{when}.")
    return intact


def _intact_part(
    stream: str, records: list[e.Record], histories: dict[str, list[e.Record]], found: JournalReport
) -> list[e.Record]:
    """The records of a stream that are intact. Problems are added to `found`."""
    first, inherited = records[0].event, list[e.Record]()
    name = stream
    for record in records:
        if isinstance(record.event, e.SessionCreated | e.SessionRenamed):
            name = record.event.name
    if isinstance(first, e.SessionCreated) and first.parent:
        inherited = histories.get(first.parent, [])[: first.upto]
    # A purge keeps the `SessionArchived` event of a session that only its forks still need.
    archived = [record for record in records if isinstance(record.event, e.SessionArchived)]
    own = [record for record in records if not archived or record.seq < archived[0].seq]
    if archived and len(own) == 1 and getattr(first, "parent", None) in histories:
        histories[stream] = inherited  # it only links its forks to its own parent
        return records
    if isinstance(first, e.SessionCreated) and first.parent and first.parent not in histories:
        found.problems.append(f"{name!r} was forked from a session that cannot be read.")
        return []
    unbroken = [r for n, r in enumerate(own, len(inherited) + 1) if r.seq == n]
    if len(unbroken) < len(own):
        found.problems.append(f"{name!r} lacks event {len(inherited) + len(unbroken) + 1}.")
        while unbroken and getattr(unbroken[-1].event, "TYPE", "") == e.DocumentChanged.TYPE:
            if getattr(unbroken[-1].event, "step", None) is None:
                break
            unbroken.pop()  # its outcome was in the same commit
    elif archived and unbroken:
        after = [record for record in records if record.seq >= archived[0].seq]
        if archived[0].seq == unbroken[-1].seq + 1:
            unbroken, archived = unbroken + after, []
    history = inherited + unbroken
    try:
        if isinstance(first, e.SessionCreated):
            found.problems += [f"{name!r}: {problem}" for problem in audit(history)]
            fold(history, PROJECTIONS)
        else:
            log = DocumentLog()
            for record in history:
                assert isinstance(record.event, e.DocumentChanged)
                log.apply(record.seq, record.event)
    except Exception as error:
        found.problems.append(f"The events of {name!r} do not fit together ({error!r}).")
        return []
    if unbroken and isinstance(first, e.SessionCreated):
        histories[stream] = history
        found.sessions[stream] = name
    return unbroken + archived[:1] if unbroken else []


def _unknown_processes(kept: dict[str, list[e.Record]], found: JournalReport) -> list[Row]:
    """Placeholder `ProcessStarted` rows for the processes whose first event is lost."""
    epochs = {record.epoch for records in kept.values() for record in records}
    known = {r.epoch for r in kept[e.JOURNAL_STREAM] if isinstance(r.event, e.ProcessStarted)}
    found.problems += [f"Process {epoch} has no first event." for epoch in sorted(epochs - known)]
    placeholder = e.ProcessStarted(pid=0, born=0, host="", user="")
    return [
        encode_row(e.JOURNAL_STREAM, 0, 0, epoch, placeholder)[1]
        for epoch in sorted(epochs - known)
    ]


def salvage(found: JournalReport, out: Path) -> None:
    """Write the intact rows to a new journal. It must then be accepted, which pauses its runs."""
    if out.exists() or not out.parent.is_dir():
        raise InvalidInput(f"{out} exists, or its folder does not. Salvage needs a new file.")
    if not found.rows:
        raise JournalError("Nothing in the journal is readable, so no file was written.")
    write_new(out, secrets.token_hex(8), found.rows)
