"""A session's workspace as an ordinary folder, for a harness, whose program is not confined."""

import re
import shutil
import threading
from dataclasses import replace
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from ..._core import events as e
from ..._core.errors import InvalidInput
from ..._core.state import SessionState, Step
from ..._inputs.surroundings import SETTLED
from ..._records.folder import place
from ..._runtime.calls import CallScope
from ..._runtime.engine import Engine
from ..._sandbox import folders
from ..._sandbox.entries import Entry, changes_between, chunks_of, store_file
from ..._sandbox.snapshot import Snapshot
from ..._sandbox.source import HoldsSecret, without_secrets
from ..._sandbox.workspace import Workspace
from .calls import PURGED, starting_point, stopped, taken
from .chunks import Chunks, Draft
from .snapshots import snapshot_of

_PREFIX = "durable-agent-workspace-"
_ANY_FOLDER = re.compile(rf"{_PREFIX}[0-9a-f]{{16}}")


def folder_of(engine: Engine, session: str) -> Path:
    """The same path at each start, because a harness's history and its calls contain it."""
    name = xxh3_64_hexdigest(f"{engine.path}/{session}".encode(errors="replace"))
    return place("workspaces").resolve() / f"{_PREFIX}{name}"


class HarnessFolder:
    """It exists for one start of a harness."""

    def __init__(self, chunks: Chunks, workspace: Workspace, state: SessionState) -> None:
        self.path = folder_of(chunks.engine, state.id)
        self._chunks, self._workspace, self._last = chunks, workspace, snapshot_of(state)
        self._scanner = folders.Scanner(str(self.path), workspace.limits.disk_mb * 2**20, SETTLED)
        self._entries: dict[str, Entry] = {}
        self._snapshot: Snapshot | None = None
        """The folder as it was last read."""
        self._shown: Snapshot | None = None
        """The folder as the latest step has shown it."""
        self._is_open, self._lock, self._scans, self._stored = False, threading.RLock(), 0, 0

    def with_own_path(self, text: str) -> str:
        """A fork inherits a history in which the harness worked in its parent's folder."""
        return _ANY_FOLDER.sub(self.path.name, text)

    def open(self) -> list[str]:
        """Write the folder. Returns what to tell the harness's model."""
        with self._lock:
            self._draft = draft = Draft(self._chunks)
            snapshot, notes = starting_point(
                self._chunks.engine, self._workspace, self._last, draft
            )
            self._entries = snapshot.files.entries()
            folders.remove(str(self.path))  # a killed process leaves it
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.mkdir()
            self._snapshot, self._shown, self._is_open = snapshot, snapshot, True
            folders.write(str(self.path), self._entries, lambda each: chunks_of(each, draft.get))
            return notes

    def close(self) -> None:
        """Read the folder for the last time, for a step that has not ended yet, and remove it."""
        with self._lock:
            try:
                self._read()
            finally:
                self._is_open = False
                shutil.rmtree(self.path, ignore_errors=True)

    def _read(self) -> None:
        def read(path: str, kind: str) -> Entry | None:
            blocks = without_secrets(folders.blocks_of(f"{self.path}/{path}"), forms=False)
            try:
                return store_file(blocks, self._draft.put, kind)
            except HoldsSecret:
                return None

        if self._is_open and self._snapshot:
            try:
                entries = self._scanner.scan(read)
            except folders.TooMuch as error:
                raise InvalidInput(
                    f"The workspace {error}, so it was not saved. Raise disk_mb."
                ) from None
            files = self._snapshot.files.updated(
                changes_between(self._entries, entries), self._draft.put
            )
            self._entries, self._snapshot = entries, replace(self._snapshot, files=files)

    def take(self, step: int) -> tuple[int, e.SnapshotTaken] | None:
        """Store the folder as it is now. Returns the event, with a number that gives its order."""
        with self._lock:
            self._read()
            if not (self._snapshot and self._shown):
                return None
            event = taken(step, self._shown, self._snapshot, self._draft)
            self._draft.flush()
            self._shown, self._scans = self._snapshot, self._scans + 1
            return self._scans, event

    def scope(self, step: int) -> CallScope:
        return _Saving(self, step)

    def is_latest(self, number: int) -> bool:
        """Calls run side by side, so a step may end after one that read the folder later."""
        self._stored = max(self._stored, number)
        return number == self._stored

    def is_stored(self) -> bool:
        return self._draft.is_stored()


class _Saving(CallScope):
    """Takes a snapshot after a failed call too: a command that fails may have changed files."""

    def __init__(self, folder: HarnessFolder, step: int) -> None:
        self._folder, self._step = folder, step
        self._taken: tuple[int, e.SnapshotTaken] | None = None

    def exit(self) -> None:
        self._taken = self._folder.take(self._step)

    def commit(self, state: SessionState, step: Step, outcome: list[e.Event]) -> list[e.Event]:
        has_ended = any(isinstance(x, e.StepEnded) and x.status != "interrupted" for x in outcome)
        if not (has_ended and self._taken and self._folder.is_latest(self._taken[0])):
            return outcome
        if not self._folder.is_stored():
            return [*outcome, stopped(step, PURGED)]
        event = self._taken[1]
        return [event, *outcome] if event.snapshot != snapshot_of(state) else outcome
