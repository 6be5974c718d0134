"""Procrastinate's queue, locks, delayed jobs and heartbeats, used on our own connection.

Procrastinate's worker stops when the database stops, and runs each job as a function. Our worker
must survive a database restart, and a job only tells it which session to check. So this module
calls Procrastinate's job manager directly.
"""

import contextlib
from collections.abc import Collection, Coroutine, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, LiteralString, NamedTuple, TypeVar

import psycopg
from procrastinate import SyncPsycopgConnector, exceptions, jobs
from procrastinate.manager import JobManager, get_channel_for_queues

from ..sharing import WakeUp
from .connection import Connection

T = TypeVar("T")

WAKE, TIMER = "wake", "timer"
FORGOTTEN = 86_400
"""The number of seconds without a heartbeat after which a worker's row is deleted."""

# Commits need not be synchronous: if a server crash undoes a fetch or a finish, the job is only
# delivered again. The planner is restricted because a queue changes faster than its statistics, and
# the default plan compares all jobs that share a lock.
FOR_FETCHING = """
SET synchronous_commit = off; SET jit = off; SET enable_sort = off; SET enable_material = off;
SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_seqscan = off;
SET enable_bitmapscan = off
"""


class Job(NamedTuple):
    id: int
    wake_up: WakeUp
    is_timer: bool


class _Connector(SyncPsycopgConnector):
    """Runs the job manager's async-only methods synchronously, so that they never suspend."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    async def execute_query_async(self, query: LiteralString, **arguments: Any) -> None:
        self.execute_query_all_with_connection(self._connection, query, **arguments)

    async def execute_query_one_async(self, query: LiteralString, **arguments: Any) -> Any:
        return self.execute_query_one_with_connection(self._connection, query, **arguments)

    async def execute_query_all_async(self, query: LiteralString, **arguments: Any) -> Any:
        return self.execute_query_all_with_connection(self._connection, query, **arguments)


def _run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends, and return its result."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    except exceptions.ConnectorException as error:
        raise error.__cause__ or psycopg.IntegrityError(str(error)) from None
    raise AssertionError("The job manager waited for something other than the database.")


def channels(queues: Iterable[str]) -> list[str]:
    return [*get_channel_for_queues(queues)]


class Jobs:
    """The job queue and the heartbeats, on one connection. Methods raise psycopg's errors."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._manager = connection, JobManager(_Connector(connection))

    def defer(self, wake_ups: Sequence[WakeUp], skew: float = 0) -> None:
        """Queue wake-ups in the connection's current transaction.

        `skew` is the number of seconds by which the server's clock is ahead of ours.
        """
        wanted = [
            jobs.Job(
                queue=each.queue,
                task_name=WAKE if each.at is None else TIMER,
                # A delayed job with a lock would block the session's later jobs.
                lock=each.lock if each.at is None else None,
                queueing_lock=None,
                task_kwargs={"session": each.session, "lock": each.lock},
                scheduled_at=None
                if each.at is None
                else datetime.fromtimestamp(each.at + skew, UTC),
            )
            for each in wake_ups
        ]
        _run_sync(self._manager.batch_defer_jobs_async(wanted))

    def fetch(self, queues: Collection[str], beat: int) -> Job | None:
        job = _run_sync(self._manager.fetch_job([*queues], beat))
        if job is None or job.id is None:
            return None
        wake_up = WakeUp(str(job.task_kwargs["session"]), job.queue, str(job.task_kwargs["lock"]))
        return Job(job.id, wake_up, job.task_name == TIMER)

    def fire(self, timer: Job) -> None:
        """Replace a timer that is due with its wake-up."""
        with self._connection.transaction():
            # If a crash undid this commit, the server could reuse the new job's id. A worker that
            # had fetched the first job would then finish the other without running it.
            self._connection.execute("SET LOCAL synchronous_commit = on")
            self.defer([timer.wake_up])
        self.finish(timer.id)

    def finish(self, job: int) -> None:
        with contextlib.suppress(psycopg.errors.RaiseException):  # another worker took the job
            _run_sync(
                self._manager.finish_job_by_id_async(job, jobs.Status.SUCCEEDED, delete_job=True)
            )

    def put_back(self, job: int) -> None:
        # Another worker may have done the same.
        with contextlib.suppress(psycopg.errors.RaiseException):
            _run_sync(self._manager.retry_job_by_id_async(job, datetime.fromtimestamp(0, UTC)))

    def taken_by(self, beat: int) -> set[int]:
        found = _run_sync(self._manager.list_jobs_async(status="doing", worker_id=beat))
        return {job.id for job in found if job.id}

    def rescue(self, silence: float) -> None:
        """Requeue the jobs of workers that have sent no heartbeat for `silence` seconds."""
        _run_sync(self._manager.prune_stalled_workers(FORGOTTEN))
        for job in _run_sync(self._manager.get_stalled_jobs(seconds_since_heartbeat=silence)):
            self.put_back(job.id or 0)

    # Heartbeats.

    def register(self) -> int:
        return _run_sync(self._manager.register_worker())

    def unregister(self, beat: int) -> None:
        _run_sync(self._manager.unregister_worker(beat))

    def beat(self, beat: int) -> None:
        _run_sync(self._manager.update_heartbeat(beat))

    def silences(self) -> dict[int, float]:
        """Seconds since each worker's last heartbeat, or since the server started if that is less.

        Both are measured by the server's clock.
        """
        query = """
        SELECT id, extract(epoch FROM
            clock_timestamp() - greatest(last_heartbeat, pg_postmaster_start_time()))::float8
        FROM procrastinate_workers
        """
        return dict(self._connection.execute(query).fetchall())
