"""Builds the wake-up messages that a commit sends to the workers' job queue.

They are part of the commit, so work for the workers always has a message.
"""

import bisect
import re

from .._core.data import digest
from .._core.state import Run, SessionState
from .._features.children import ownership
from .._runtime.ledger import Ledger
from .._storage.sharing import WakeUp


def queue_of(kind: str, name: str) -> str:
    """The queue of an agent or a workflow. A worker listens to the queues of its own agents.

    The name must fit in the name of a PostgreSQL notification channel.
    """
    return f"{re.sub('[^A-Za-z0-9]+', '_', name)[:24]}-{digest([kind, name])[:12]}"


def subject(state: SessionState) -> Run | None:
    """The run that the session's next work is for."""
    return state.head or (state.latest if state.summary else None)


def root_of(ledger: Ledger, state: SessionState, run: Run) -> tuple[SessionState, Run]:
    """The topmost parent of a run, or the run itself. A child runs in the same process as it."""
    above = [*ownership.owners(ledger, state, run)] if run.owner else []
    return above[-1][:2] if above else (state, run)


def is_handed(ledger: Ledger, state: SessionState, run: Run) -> bool:
    """Whether the run, or its topmost parent, has been handed over to the workers."""
    top, root = root_of(ledger, state, run)
    return (top.id, root.id) in ledger.catalog.leases.handed


def wake_up(ledger: Ledger, state: SessionState, run: Run, at: float | None = None) -> WakeUp:
    queue = queue_of(run.kind, run.agent)
    # The lock includes the queue, so a job for an agent that no worker has blocks no other job.
    lock = f"{state.id}/{queue}"
    batch = ledger.catalog.batches.get(state.id)
    if batch and run.id == next(iter(state.runs)) and not (run.rollback or run.paused):
        # A batch has as many locks as items may run at once, so its limit applies across workers.
        lane = bisect.bisect_left(batch.sessions, state.id) % batch.concurrency
        lock = f"batch/{digest(batch.name)[:12]}/{queue}/{lane}"
    return WakeUp(state.id, queue, lock, at)


def for_session(ledger: Ledger, session: str, *, even_paused: bool = False) -> WakeUp | None:
    """The session's wake-up message, or None if the workers have nothing to do in it."""
    entry = ledger.catalog.sessions.get(session)
    if entry is None or entry.archived:
        return None
    state = ledger.state_of(session)
    if (run := subject(state)) is None or not is_handed(ledger, state, run):
        return None
    top, root = root_of(ledger, state, run)
    if (root.ended or root.paused) and not (even_paused or state.summary):
        return None
    return wake_up(ledger, top, root)
