"""A thread with its own connection, which listens for commits and jobs and sends our heartbeat."""

import threading
import time
from collections.abc import Callable

import psycopg
from psycopg import sql

from ..._core.errors import JournalError
from ..address import Url
from .connection import Connection, connect, hang_up
from .jobs import Jobs

CHANNEL = "durable_agent"
SLICE = 0.25


class Heartbeat:
    def __init__(self, url: Url, interval: float) -> None:
        self.interval = interval
        self.beat: int | None = None
        """The id of our row in Procrastinate's workers table. None until we first write."""
        self.own_backend = 0
        self.on_commit: Callable[[bool], None] = lambda urgent: None
        self.on_job: Callable[[], None] = lambda: None
        self.channels: list[str] = []
        """The notification channels of the queues that this process serves."""
        self.heard = 0
        """The last position that another process is known to have written."""
        self.urgent = 0
        self.since: float | None = None
        """When the listener connected, or last recovered from a freeze. None while disconnected."""
        self._url, self._woke, self._is_first = url, 0.0, True
        self._stop: threading.Event | None = None

    @property
    def is_steady(self) -> bool:
        """Whether a missing heartbeat can be trusted to mean that another process is lost.

        After this process was disconnected or frozen, the others need time to send a heartbeat.
        """
        now = time.monotonic()
        if self.since is None or now - self._woke > 4 * SLICE + self.interval:
            return False
        return self._is_first or now - self.since > 2 * self.interval

    def start(self) -> None:
        if self._stop is None:
            self._stop, name = threading.Event(), "durable-agent pulse"
            threading.Thread(target=self._run, args=[self._stop], name=name, daemon=True).start()

    def stop(self) -> None:
        if self._stop is not None:
            self._stop.set()
        self._stop, self.since = None, None

    def _run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            connection = None
            try:
                self._listen(connection := connect(self._url), stop)
            except (psycopg.Error, JournalError):
                if not stop.is_set():
                    self.since, self._is_first = None, False
            finally:
                hang_up(connection)
            stop.wait(SLICE)

    def _listen(self, connection: Connection, stop: threading.Event) -> None:
        listening: set[str] = set()
        due = 0.0
        while not stop.is_set():
            if new := {CHANNEL, *self.channels} - listening:
                for channel in new:
                    connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
                listening |= new
                # Notifications from before LISTEN are not delivered, so read the current position.
                [(self.heard,)] = connection.execute("SELECT pos FROM head").fetchall()
                self.on_commit(True)
                self.on_job()
            now = time.monotonic()
            was_frozen = self.since is not None and now - self._woke > 4 * SLICE + self.interval
            if (was_frozen or self.since is None) and not stop.is_set():
                self.since, self._is_first = now, self._is_first and not was_frozen
            self._woke = now
            if now >= due:
                due = now + self.interval
                if self.beat is None:
                    connection.execute("SELECT")  # detects a broken connection
                else:
                    Jobs(connection).beat(self.beat)
            for notice in connection.notifies(timeout=min(SLICE, self.interval)):
                self._handle_notification(notice)

    def _handle_notification(self, notice: psycopg.Notify) -> None:
        if notice.channel != CHANNEL:
            self.on_job()
        elif notice.pid != self.own_backend and notice.payload.rstrip("!").isdecimal():
            self.heard = int(notice.payload.rstrip("!"))
            is_urgent = notice.payload.endswith("!")
            if is_urgent:
                self.urgent = self.heard
            self.on_commit(is_urgent)
