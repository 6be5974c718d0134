"""The copies of harnesses' own histories that are stored in a session."""

from dataclasses import dataclass, field

from ..._core import events as e
from ..._core.fold import Projection
from ..._core.state import SessionState


@dataclass(slots=True)
class Mirror:
    parts: dict[str, list[str]] = field(default_factory=dict)
    count: int = 0
    """The number of events that have been applied."""
    seq: int = 0
    """The `seq` of the last event that was applied."""


@dataclass
class Mirrors(Projection):
    events = (e.HistoryMirrored,)
    by_harness: dict[str, Mirror] = field(default_factory=dict)

    def apply(self, state: SessionState, record: e.Record) -> None:
        match event := record.event:
            case e.HistoryMirrored():
                mirror = self.by_harness.setdefault(event.harness, Mirror())
                if event.replace:
                    mirror.parts[event.name] = []
                mirror.parts.setdefault(event.name, []).append(event.text)
                mirror.count, mirror.seq = mirror.count + 1, record.seq
            case e.StepEnded(status="done") if state.step(event.step).kind == "reset":
                self.by_harness = {}
