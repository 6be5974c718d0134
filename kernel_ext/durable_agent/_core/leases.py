"""Which process has the lease on each session and document of a shared journal.

This module also gives each event its topics, which are used to detect conflicting commits.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from . import events as e
from .data import digest

EVERYTHING = "*"
"""A topic that every commit watches."""


@dataclass(slots=True)
class Leases:
    holders: dict[str, int] = field(default_factory=dict)
    """The epoch that has each lease, by the key of the session or the document."""
    of_process: dict[int, set[str]] = field(default_factory=dict)
    abandoned: dict[str, int] = field(default_factory=dict)
    """The leases that a process still had when it ended, until the next holder releases them."""
    handed: set[tuple[str, str]] = field(default_factory=set)
    """The session and the id of each run that was handed over to the workers."""
    sent_with: dict[str, str] = field(default_factory=dict)
    """For each run, the fingerprint of the agent that its sender had."""
    lacks: dict[str, str] = field(default_factory=dict)
    """For each session, the code that a worker needed and did not have."""

    def apply(self, record: e.Record) -> None:
        match event := record.event:
            case e.RunHandedOver():
                self.handed.add((event.session, event.run))
                if event.fingerprint:
                    self.sent_with[event.run] = event.fingerprint
                self.lacks.pop(event.session, None)
            case e.HoldsTaken():
                self.holders |= dict.fromkeys(event.keys, record.epoch)
                self.of_process.setdefault(record.epoch, set()).update(event.keys)
                for key in event.keys:
                    self.lacks.pop(key, None)
            case e.HoldsReleased():
                for key in event.keys:
                    self.holders.pop(key, None)
                    self.abandoned.pop(key, None)
                    self.of_process.get(record.epoch, set()).discard(key)
                self.lacks |= event.lacks
            case e.ProcessLost():
                self._abandon(event.process)
            case e.ProcessExited():
                self._abandon(record.epoch)
            case e.MoveBegun():
                self._forget(event.sessions)
            case e.MoveArrived():
                self.sent_with |= event.sent_with

    def concerned(self, record: e.Record) -> list[str]:
        """The sessions whose lease, queue entry or location an event is about to change."""
        match event := record.event:
            case e.RunHandedOver():
                return [event.session]
            case e.MoveBegun() | e.MoveArrived() | e.MoveEnded():
                return [*event.sessions]
            case e.HoldsTaken() | e.HoldsReleased():
                keys = event.keys
            case e.ProcessLost():
                keys = [*self.of_process.get(event.process, ())]
            case e.ProcessExited():
                keys = [*self.of_process.get(record.epoch, ())]
            case _:
                return []
        return [*filter(None, map(session_of, keys))]

    def fingerprint(self, run: str, actual: str | None) -> str | None:
        """The sender's agent fingerprint for a run that was handed over, or else `actual`.

        A sender whose agent is unchanged must get its answer, even if the worker's agent differs.
        """
        return actual and self.sent_with.get(run, actual)

    def _forget(self, sessions: Collection[str]) -> None:
        self.handed = {place for place in self.handed if place[0] not in sessions}
        for key in [key for key in self.holders if session_of(key) in sessions]:
            self.of_process[self.holders.pop(key)].discard(key)
        for session in sessions:
            self.lacks.pop(session, None)
            self.abandoned.pop(session, None)

    def _abandon(self, epoch: int) -> None:
        for key in self.of_process.pop(epoch, ()):
            del self.holders[key]
            self.abandoned[key] = epoch


def document_key(stream: str, name: str) -> str:
    """A document's lease key. `stream` is its session's stream, or the document's own stream."""
    return f"{'' if stream.startswith('document:') else stream}/{digest(name)[:16]}"


def session_of(key: str) -> str:
    """The session that a lease key belongs to. Empty for a document of the whole journal."""
    return key.partition("/")[0]


def process_topic(epoch: int) -> str:
    return f"process:{epoch}"


def topics(event: e.Event) -> list[str]:
    """The topics of an event.

    A process can commit an event only after it has seen the earlier events on the same topics.
    """
    match event:
        case e.HoldsTaken() | e.HoldsReleased():
            return [*{*event.keys, *filter(None, map(session_of, event.keys))}]
        case e.RunHandedOver():
            return [event.session]
        case e.MoveBegun() | e.MoveArrived():
            return [*event.sessions]
        case e.EffectBegun():
            return [digest([event.tool, event.family]), digest([event.tool, event.request])]
        case e.SessionCreated() | e.SessionRenamed():
            return [digest(["name", event.name])]
        case e.RunRequested() if event.request_id is not None:
            return [digest([event.agent, event.request_id])]
        case e.ProcessLost():
            return [process_topic(event.process)]
        case e.JournalPurged() | e.JournalAccepted():
            return [EVERYTHING]
    return []
