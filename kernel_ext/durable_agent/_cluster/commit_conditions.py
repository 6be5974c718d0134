"""Lists what a commit to a shared journal relies on. The server refuses it if that has changed."""

from typing import TYPE_CHECKING

from .._core import events as e
from .._core import leases
from .._storage.sharing import CommitConditions

if TYPE_CHECKING:
    from .._runtime.ledger import Ledger


def conditions_of(ledger: "Ledger") -> CommitConditions:
    records = ledger.staged_records()
    topics = [leases.topics(record.event) for record in records]
    streams = {record.stream for record in records} - {e.JOURNAL_STREAM}
    watched = {
        leases.EVERYTHING,
        *streams,
        *ledger.relied_on,
        *(topic for some in topics for topic in some),
    }
    # This is the fence: a process that declares this one lost writes an event with this topic.
    watched.update(leases.process_topic(epoch) for epoch in {record.epoch for record in records})
    for stream in streams:
        watched.update(ledger.catalog.owners(stream))
    # The sooner other processes learn of a decision, the fewer of their commits are refused.
    urgent = any(
        getattr(record.event, "by", None) or isinstance(record.event, e.ProcessLost)
        for record in records
        if record.stream not in ledger.created
    )
    return CommitConditions(topics, watched, ledger.wake_ups, urgent)
