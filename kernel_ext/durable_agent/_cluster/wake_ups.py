"""Builds the wake-up messages that a commit sends to the workers' job queue.

They are part of the commit, so work for the workers always has a message.
"""

import bisect
import re

from .._core.data import digest
from .._core.state import Run, SessionState
from .._runtime.event_cache import EventCache
from .._runtime.run_tree import is_handed, root_of
from .._storage.sharing import WakeUp


def queue_of(kind: str, name: str) -> str:
    """The queue of an agent or a workflow. A worker listens to the queues of its own agents.

    The name must fit in the name of a PostgreSQL notification channel.
    """
    return f"{re.sub('[^A-Za-z0-9]+', '_', name)[:24]}-{digest([kind, name])[:12]}"


def wake_up(cache: EventCache, state: SessionState, run: Run, at: float | None = None) -> WakeUp:
    queue = queue_of(run.kind, run.agent)
    # The lock includes the queue, so a job for an agent that no worker has blocks no other job.
    lock = f"{state.id}/{queue}"
    batch = cache.catalog.batches.get(state.id)
    if batch and run.id == next(iter(state.runs)) and not (run.rollback or run.paused):
        # A batch has as many locks as items may run at once, so its limit applies across workers.
        lane = bisect.bisect_left(batch.sessions, state.id) % batch.concurrency
        lock = f"batch/{digest(batch.name)[:12]}/{queue}/{lane}"
    return WakeUp(state.id, queue, lock, at)


def for_session(cache: EventCache, session: str, *, even_paused: bool = False) -> WakeUp | None:
    """The session's wake-up message, or None if the workers have nothing to do in it."""
    entry = cache.catalog.sessions.get(session)
    if entry is None or entry.archived:
        return None
    state = cache.state_of(session)
    if (run := state.subject) is None or not is_handed(cache, state, run):
        return None
    top, root = root_of(cache, state, run)
    if (root.ended or root.paused) and not (even_paused or state.summary):
        return None
    return wake_up(cache, top, root)
