"""The copy of a harness's own history that is stored in a session."""

from dataclasses import dataclass, field

from .event import Event, event


@event
class HistoryMirrored(Event):
    TYPE = "harness.mirrored"
    VALUE = "text"
    harness: str
    name: str
    text: str
    replace: bool = False


@dataclass(slots=True)
class Mirror:
    parts: dict[str, list[str]] = field(default_factory=dict)
    count: int = 0
    """The number of events that have been applied."""
    seq: int = 0
    """The `seq` of the last event that was applied."""

    def apply(self, seq: int, mirrored: HistoryMirrored) -> None:
        if mirrored.replace:
            self.parts[mirrored.name] = []
        self.parts.setdefault(mirrored.name, []).append(mirrored.text)
        self.count, self.seq = self.count + 1, seq
