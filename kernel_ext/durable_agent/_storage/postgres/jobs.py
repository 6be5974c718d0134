"""Procrastinate's queue, locks, delayed jobs and heartbeats, on a connection of ours.

Its own worker stops when the database does, and runs each job as a function. Ours must ride out a
restart, and a job only tells it which session to look at. So it calls the job manager itself.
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
"""Seconds of silence after which a process's heartbeat is cleared away."""

# If a crash of the server undoes a fetch or a finish, the job only comes again. And a queue changes
# faster than its statistics: left to itself, the planner compares all jobs that share a lock.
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
    """Most of the job manager is async alone. With this, its coroutines never suspend."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    async def execute_query_async(self, query: LiteralString, **arguments: Any) -> None:
        self.execute_query_all_with_connection(self._connection, query, **arguments)

    async def execute_query_one_async(self, query: LiteralString, **arguments: Any) -> Any:
        return self.execute_query_one_with_connection(self._connection, query, **arguments)

    async def execute_query_all_async(self, query: LiteralString, **arguments: Any) -> Any:
        return self.execute_query_all_with_connection(self._connection, query, **arguments)


def _now(coroutine: Coroutine[Any, Any, T]) -> T:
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
    """Its methods raise psycopg's errors."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._manager = connection, JobManager(_Connector(connection))

    def defer(self, wake_ups: Sequence[WakeUp], skew: float = 0) -> None:
        """In the connection's transaction. `skew` is how far the server's clock is ahead."""
        wanted = [
            jobs.Job(
                queue=each.queue,
                task_name=WAKE if each.at is None else TIMER,
                # A delayed job with a lock would hold up the session's later ones.
                lock=each.lock if each.at is None else None,
                queueing_lock=None,
                task_kwargs={"session": each.session, "lock": each.lock},
                scheduled_at=None
                if each.at is None
                else datetime.fromtimestamp(each.at + skew, UTC),
            )
            for each in wake_ups
        ]
        _now(self._manager.batch_defer_jobs_async(wanted))

    def fetch(self, queues: Collection[str], beat: int) -> Job | None:
        job = _now(self._manager.fetch_job([*queues], beat))
        if job is None or job.id is None:
            return None
        wake_up = WakeUp(str(job.task_kwargs["session"]), job.queue, str(job.task_kwargs["lock"]))
        return Job(job.id, wake_up, job.task_name == TIMER)

    def fire(self, timer: Job) -> None:
        """Replace a timer that is due with its wake-up."""
        with self._connection.transaction():
            # If a crash undid this, the server could give the new job's id to another job,
            # which a worker that had fetched the first would then finish unseen.
            self._connection.execute("SET LOCAL synchronous_commit = on")
            self.defer([timer.wake_up])
        self.finish(timer.id)

    def finish(self, job: int) -> None:
        with contextlib.suppress(psycopg.errors.RaiseException):  # it had gone to another worker
            _now(self._manager.finish_job_by_id_async(job, jobs.Status.SUCCEEDED, delete_job=True))

    def put_back(self, job: int) -> None:
        # Another worker may have done the same.
        with contextlib.suppress(psycopg.errors.RaiseException):
            _now(self._manager.retry_job_by_id_async(job, datetime.fromtimestamp(0, UTC)))

    def taken_by(self, beat: int) -> set[int]:
        found = _now(self._manager.list_jobs_async(status="doing", worker_id=beat))
        return {job.id for job in found if job.id}

    def rescue(self, silence: float) -> None:
        """Put back the jobs of workers that have gone."""
        _now(self._manager.prune_stalled_workers(FORGOTTEN))
        for job in _now(self._manager.get_stalled_jobs(seconds_since_heartbeat=silence)):
            self.put_back(job.id or 0)

    # Heartbeats.

    def register(self) -> int:
        return _now(self._manager.register_worker())

    def unregister(self, beat: int) -> None:
        _now(self._manager.unregister_worker(beat))

    def beat(self, beat: int) -> None:
        _now(self._manager.update_heartbeat(beat))

    def silences(self) -> dict[int, float]:
        """Seconds since each heartbeat, by the server's clock, less any time that it was down."""
        query = """
        SELECT id, extract(epoch FROM
            clock_timestamp() - greatest(last_heartbeat, pg_postmaster_start_time()))::float8
        FROM procrastinate_workers
        """
        return dict(self._connection.execute(query).fetchall())
