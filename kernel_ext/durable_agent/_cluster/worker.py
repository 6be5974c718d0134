"""The worker: it takes jobs from the PostgreSQL queue, and has the engine run their sessions."""

import contextlib
import functools
import logging
import queue
import threading
import time
from collections.abc import Iterable

import psycopg

from .._core import events as e
from .._core.errors import JournalError
from .._runtime.agents import AgentSource, registry
from .._runtime.engine import Engine
from .._storage.postgres.connection import cause_of, connect
from .._storage.postgres.jobs import FOR_FETCHING, Job, Jobs, channels
from .._storage.postgres.log import MISSED, RESTART
from .wake_ups import queue_of
from .worker_coordinator import WorkerCoordinator

POLL = 0.5
"""Seconds between polls. Delayed jobs, and jobs that wait for a lock, send no notification."""
THRIFT = 10
"""After a fetch that found no job, the next one waits for this multiple of the time it took."""
LONGEST_QUIET = 5.0

log = logging.getLogger("durable_agent.worker")


class Worker:
    def __init__(self, engine: Engine, concurrency: int) -> None:
        self._engine, self._concurrency = engine, concurrency
        self._coordinator = engine.coordinator = WorkerCoordinator(engine)
        self._log = self._coordinator.log
        self._url = self._log.address
        self._jobs: dict[int, Job] = {}
        self._ended: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._unfinished: set[int] = set()
        """Jobs that have ended, but are not yet marked as finished in the queue."""
        self._lost: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._has_work = threading.Event()
        self._queues: set[str] = set()
        self._freed, self._quiet_until = 0, 0.0
        self._deadline: float | None = None
        self._log.heartbeat.on_job = self._has_work.set
        self._coordinator.on_lost = self._on_lost

    def open(self, agents: Iterable[AgentSource]) -> None:
        """Register the agents and join the journal. Raises if the journal cannot be used.

        After this, the worker waits for any outage to end.
        """
        for agent in agents:
            registry.define(agent, self._url, 0)  # whatever journal the agent's own code names
        self._engine.loop.call(self._engine.transaction.register_process, create=True)
        self._engine.loop.call(self._coordinator.wake_the_lacking)
        self._log.timeout = float("inf")

    def stop(self, grace: float) -> None:
        """Start no more work, and give running calls `grace` seconds. Safe in a signal handler."""
        self._deadline = min(self._deadline or float("inf"), time.monotonic() + grace)
        self._log.timeout = min(grace, RESTART)

    def _on_lost(self, presence: e.Presence) -> None:
        log.warning("A process has died or fallen silent. Its runs are being taken over.")
        self._lost.put(presence.beat or 0)
        self._has_work.set()

    def _on_end(self, job: int) -> None:
        self._ended.put(job)
        self._has_work.set()

    def run(self) -> None:
        """Serve jobs until the worker is stopped. Reconnects if the queue cannot be reached."""
        last_error = None
        while not self._is_done():
            try:
                with contextlib.closing(connect(self._url)) as connection:
                    if last_error:
                        log.warning("The queue can be reached again.")
                    last_error = None
                    connection.execute(FOR_FETCHING)
                    self._serve(Jobs(connection))
            except (psycopg.Error, JournalError) as error:
                if last_error is None:
                    log.warning("The queue cannot be reached: %s", cause_of(error, self._url))
                last_error = error
                time.sleep(POLL / 2)
        self._engine.close(time.monotonic())

    def _is_done(self) -> bool:
        if self._deadline is None:
            return False
        engine = self._engine
        if not engine.agenda.draining:
            log.info("Stopping. %d calls in flight may finish.", len(engine.attempts.running))
            engine.agenda.draining = True
            self._engine.loop.post(engine.wake_all)
        is_idle = not self._jobs and engine.is_idle
        return is_idle or time.monotonic() >= self._deadline

    def _serve(self, jobs: Jobs) -> None:
        known_beat: int | None = None
        rescue_at = 0.0
        while not self._is_done():
            self._has_work.clear()
            beat = self._log.heartbeat.beat or 0
            if beat != known_beat:
                # The answer to a fetch, or to a finish, may have been lost with the connection.
                known_beat = beat
                for stray in jobs.taken_by(beat) - self._jobs.keys():
                    jobs.put_back(stray)
            self._finish(jobs)
            while not self._lost.empty():
                jobs.unregister(self._lost.get())
                rescue_at = 0
            if time.monotonic() >= rescue_at and self._log.heartbeat.is_steady:
                jobs.rescue(MISSED * self._log.heartbeat.interval)
                rescue_at = time.monotonic() + self._log.heartbeat.interval
            pause = self._fetch(jobs, beat) if self._deadline is None else POLL / 10
            self._has_work.wait(pause)
        self._finish(jobs)

    def _finish(self, jobs: Jobs) -> None:
        while not self._ended.empty():
            self._unfinished.add(self._ended.get())
        for job in sorted(self._unfinished):
            jobs.finish(job)
            self._unfinished.remove(job)
            self._jobs.pop(job, None)
            self._freed += 1

    def _fetch(self, jobs: Jobs, beat: int) -> float:
        """Fetch jobs up to the concurrency limit. Returns how long to wait for a notification."""
        agents = (each.agent for each in registry.all() if each.journal in (self._url, None))
        queues = {queue_of(agent.__kind__, agent.name) for agent in agents}
        if queues != self._queues:
            self._queues, self._log.heartbeat.channels = queues, channels(queues)
        while len(self._jobs) < self._concurrency and self._deadline is None:
            began = time.monotonic()
            if began < self._quiet_until and not self._freed:
                return min(self._quiet_until - began, POLL)
            self._freed = max(self._freed - 1, 0)
            try:
                job = jobs.fetch(queues, beat)
            except psycopg.errors.ForeignKeyViolation:
                self._engine.loop.post(self._coordinator.rejoin, locks=True)
                break
            except psycopg.IntegrityError:
                continue  # another worker has just taken its lock
            if job is None:
                # A fetch that finds nothing scans every job that waits for a lock, which is slow
                # with a large batch. So for a while, fetch only when this worker has freed a lock.
                took = time.monotonic() - began
                self._freed = 0
                self._quiet_until = began + min(THRIFT * took, LONGEST_QUIET)
                break
            if job.is_timer:
                jobs.fire(job)
            elif job.id not in self._jobs:
                self._jobs[job.id] = job
                self._coordinator.visit(
                    job.wake_up.session, functools.partial(self._on_end, job.id)
                )
        return POLL
