"""Lists what a commit to a shared journal relies on. The server refuses it if that has changed."""

from .._core import events as e
from .._core import leases
from .._core.catalog import Catalog
from .._storage.sharing import CommitConditions, WakeUp


def conditions_of(
    records: list[e.Record],
    catalog: Catalog,
    *,
    relied_on: set[str],
    created: set[str],
    wake_ups: list[WakeUp],
) -> CommitConditions:
    """`relied_on` are further topics to watch, and `created` are the commit's new sessions."""
    topics = [leases.topics(record.event) for record in records]
    streams = {record.stream for record in records} - {e.JOURNAL_STREAM}
    watched = {
        leases.EVERYTHING,
        *streams,
        *relied_on,
        *(topic for some in topics for topic in some),
    }
    # This is the fence: a process that declares this one lost writes an event with this topic.
    watched.update(leases.process_topic(epoch) for epoch in {record.epoch for record in records})
    for stream in streams:
        watched.update(catalog.owners(stream))
    # The sooner other processes learn of a decision, the fewer of their commits are refused.
    urgent = any(
        getattr(record.event, "by", None) or isinstance(record.event, e.ProcessLost)
        for record in records
        if record.stream not in created
    )
    return CommitConditions(topics, watched, wake_ups, urgent)
