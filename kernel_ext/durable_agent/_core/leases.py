"""The fold of who holds what in a shared journal, and what each event must not cross with."""

from collections.abc import Collection
from dataclasses import dataclass, field

from . import events as e
from .data import digest

EVERYTHING = "*"
"""A topic that every commit watches."""


@dataclass(slots=True)
class Leases:
    holders: dict[str, int] = field(default_factory=dict)
    """By the key of a session or a document, the epoch that has it."""
    of_process: dict[int, set[str]] = field(default_factory=dict)
    abandoned: dict[str, int] = field(default_factory=dict)
    """Those that a process still had when it ended, until the next has let go of them."""
    handed: set[tuple[str, str]] = field(default_factory=set)
    """The runs that are the workers', by session and run."""
    sent_with: dict[str, str] = field(default_factory=dict)
    """By run, the fingerprint of the agent that its sender had."""
    lacks: dict[str, str] = field(default_factory=dict)

    def apply(self, record: e.Record) -> None:
        match event := record.event:
            case e.RunHandedOver():
                self.handed.add((event.session, event.run))
                self.sent_with |= {event.run: event.fingerprint} if event.fingerprint else {}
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
        """The sessions whose standing an event is about to change."""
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
        """A sender that has not changed its agent must get its answer, whatever the worker has."""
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
    """`stream` is its session's, or its own."""
    return f"{'' if stream.startswith('document:') else stream}/{digest(name)[:16]}"


def session_of(key: str) -> str:
    """Empty for a document of the whole journal."""
    return key.partition("/")[0]


def process_topic(epoch: int) -> str:
    return f"process:{epoch}"


def topics(event: e.Event) -> list[str]:
    """Two events about one topic are never committed in ignorance of each other."""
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
