"""The DuckDB file itself: creating it, telling it from other files, holding it, letting it go."""

import contextlib
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb

from .._core.errors import JournalBusy, JournalError
from . import files
from .lock import JournalLock, busy, sidecar

FORMAT = 1
SMALL_FILE = 64 * 2**20
"""Up to this size a journal is checkpointed whenever it is released."""
LARGE_WAL = 64 * 2**20


class NotAJournal(JournalError):
    pass


class Database:
    """Attaches the file to a kept in-memory instance, which is far cheaper than connecting."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal_id = ""
        self.attached = False
        self._lock = JournalLock(path)
        self._instance: duckdb.DuckDBPyConnection | None = None
        self._inode = 0

    @property
    def held(self) -> bool:
        return self._lock.held

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        if self._instance is None:
            self._instance = _new_instance()
        return self._instance

    @contextlib.contextmanager
    def reporting(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error).splitlines()[0]
            raise JournalError(
                f"Cannot {doing} the journal {self.path}: {cause}. What it holds is unchanged. "
                "Check that the folder can be written to and that the disk has room."
            ) from error

    def open(self, holder: str, patience: float, *, create: bool) -> bool:
        """Take the file. Returns False if there is none, and none was to be made."""
        if self._inode and not self.path.parent.exists():
            # Not the same as a deleted file: results must wait in case the folder was renamed.
            raise JournalError(f"The folder of {self.path} has gone. Put it back, or restart.")
        if not create and not self.path.exists():
            return False
        deadline = time.monotonic() + patience
        with self.reporting("open"):
            if not self.held:
                self._check_place()
                self._lock.acquire(holder, patience)
            try:
                self._attach_journal(deadline)
            except BaseException as error:
                self.abandon()
                self._lock.release(remove=isinstance(error, NotAJournal))
                raise
        return True

    def _check_place(self) -> None:
        folder, fix = self.path.parent, "Nothing was written. Choose another path for the journal."
        if self.path.is_dir():
            raise JournalError(f"{self.path} is a folder, not a journal file. {fix}")
        if not folder.is_dir():
            raise JournalError(f"The folder {folder} does not exist. {fix[:-1]}, or create it.")
        for place in (folder, self.path):
            if place.exists() and not os.access(place, os.W_OK):
                raise JournalError(f"{place} cannot be written to. {fix}")

    def _attach_journal(self, deadline: float) -> None:
        if not self.path.exists():
            files.clear_remains(self.path)
            self._build(secrets.token_hex(8), lambda: None)
        files.undo_torn_checkpoint(self.path)
        while True:
            try:
                # Read-only first: opening somebody's own database to write could change it.
                self._attach(self.path, "journal", "READ_ONLY")
                self._identify()
                self._detach("journal")
                self._attach(self.path, "journal")
                break
            except JournalBusy:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        self.attached, self._inode = True, self.path.stat().st_ino

    def _identify(self) -> None:
        try:
            found = self.connection.execute("SELECT format, journal FROM durable_agent").fetchone()
        except (duckdb.CatalogException, duckdb.BinderException):
            found = None
        if found is None:
            raise self._not_ours("is a DuckDB database, but not a durable-agent journal")
        if found[0] > FORMAT:
            raise JournalError(
                f"{self.path} has format {found[0]}, which is newer than this release's "
                f"format {FORMAT}. Nothing was written. Upgrade durable-agent."
            )
        self.journal_id = found[1]

    def _not_ours(self, what: str) -> NotAJournal:
        return NotAJournal(
            f"{self.path} {what}. It was not changed. Give the journal a path of its own."
        )

    def _attach(self, path: Path, alias: str, *options: str) -> None:
        literal = str(path).replace("'", "''")
        settings = ", ".join(["TYPE duckdb", *options])
        try:
            self.connection.execute(f"ATTACH '{literal}' AS {alias} ({settings}); USE {alias}")
        except duckdb.Error as error:
            text = str(error)
            if "not a valid DuckDB database" in text:
                raise self._not_ours("is not a durable-agent journal") from None
            if "already attached" in text:
                raise busy(path, "a duckdb connection of this process; close it") from None
            if found := re.search(r"(?:held|open) in\s+(.+?) \(PID (\d+)\)", text):
                raise busy(path, f"{found[1]} (pid {found[2]})") from None
            if "Could not set lock" in text:
                raise busy(path, "another program") from None
            raise

    def _detach(self, alias: str) -> None:
        self.connection.execute(f"USE memory; DETACH {alias}")

    def _build(self, journal_id: str, fill: Callable[[], object]) -> None:
        """Make a whole file aside, so that the journal's name never leads to half of one."""
        draft = sidecar(self.path, "draft")
        for stale in (draft, files.wal_of(draft)):
            stale.unlink(missing_ok=True)
        self._attach(draft, "draft", "STORAGE_VERSION 'v1.4.0'", "BLOCK_SIZE 65536")
        self.connection.execute(Path(__file__).with_name("schema.sql").read_text("utf-8"))
        self.connection.execute("INSERT INTO durable_agent VALUES (?, ?)", [FORMAT, journal_id])
        fill()
        self.connection.execute("CHECKPOINT draft")
        self._detach("draft")
        if self.attached:
            self._detach("journal")
            self.attached = False
            shutil.copymode(self.path, draft)
        files.put_in_place(draft, self.path)

    def rewrite(self, fill: Callable[[], object]) -> None:
        """Replace the file by one that `fill` copies rows into. Deleted rows would linger."""
        self.checkpoint()
        self._attach_journal(time.monotonic())
        self._build(self.journal_id, fill)
        self._attach_journal(time.monotonic())

    def move(self, target: Path, holder: str, patience: float) -> None:
        """Give the file another path. If it has gone there with its folder, only follow it."""
        lock = JournalLock(target)
        if self.path.exists():
            if not self.attached:
                self.open(holder, patience, create=False)
            with self.reporting("move"):
                lock.acquire(holder, patience)
                try:
                    if target.exists():
                        raise JournalError(f"{target} exists, so {self.path} was left where it is.")
                    self.checkpoint()
                    files.move(self.path, target)
                except BaseException:
                    lock.release()
                    raise
        self.abandon()
        if self.held:
            self._lock.release(remove=True)
        self.path, self._lock = target, lock

    def check_in_place(self) -> None:
        """Writes to a file that has been deleted or replaced would vanish."""
        if (files.signature(self.path)[0] or (None,))[0] != self._inode:
            raise JournalError(
                f"{self.path} was deleted or replaced while it was in use. "
                "Nothing more was written to the old file."
            )

    @property
    def overdue(self) -> bool:
        return files.size_of(files.wal_of(self.path)) > LARGE_WAL

    def checkpoint(self) -> None:
        """Fold the WAL into the file, which is left detached."""
        self.check_in_place()
        self._detach("journal")
        self.attached = False
        if files.size_of(files.wal_of(self.path)):
            with files.safety_copy(self.path):
                self._attach(self.path, "journal")
                self.connection.execute("CHECKPOINT journal")
                self._detach("journal")

    def release(self, *, closing: bool = False) -> None:
        """Let other programs have the file. A failed checkpoint loses nothing: the WAL stays."""
        try:
            if self.attached and (closing or files.size_of(self.path) < SMALL_FILE or self.overdue):
                self.checkpoint()
            elif self.attached:
                self._detach("journal")
                self.attached = False
        except (duckdb.Error, OSError, JournalError):
            self.abandon()
            with contextlib.suppress(OSError):
                files.undo_torn_checkpoint(self.path)
        if closing:
            self.abandon()

    def unlock(self) -> None:
        if self.held:
            self._lock.release()

    def abandon(self) -> None:
        """Drop DuckDB's state, which an error may have spoilt, and keep the lock."""
        instance, self._instance, self.attached = self._instance, None, False
        if instance is not None:
            with contextlib.suppress(duckdb.Error):
                instance.close()


def _new_instance() -> duckdb.DuckDBPyConnection:
    instance = duckdb.connect(
        ":memory:",
        config={
            "threads": 1,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            # Checkpoints happen only under a safety copy.
            "checkpoint_threshold": "1TB",
        },
    )
    instance.execute("PRAGMA disable_checkpoint_on_shutdown")
    if sys.platform == "darwin":
        instance.execute("SET fsync_mode = 'FULL'")
    return instance
