"""The snapshots that a session's steps have left."""

from dataclasses import dataclass, field

from ..._core import events as e
from ..._core.fold import Projection
from ..._core.state import SessionState, Step


@dataclass
class SessionSnapshots(Projection):
    """A fork inherits those that were taken before it began."""

    events = (e.SnapshotTaken,)
    by_seq: dict[int, e.SnapshotTaken] = field(default_factory=dict)
    by_step: dict[int, e.SnapshotTaken] = field(default_factory=dict)

    def apply(self, state: SessionState, record: e.Record) -> None:
        if isinstance(taken := record.event, e.SnapshotTaken):
            self.by_seq[record.seq] = taken
            if taken.step is not None:
                self.by_step[taken.step] = taken

    @property
    def first(self) -> str | None:
        return next((each.snapshot for each in self.by_seq.values()), None)

    def as_of(self, seq: int | None = None) -> str | None:
        """The id of the latest snapshot up to this `seq`, or of all."""
        earlier = (each for at, each in reversed(self.by_seq.items()) if seq is None or at <= seq)
        return next((each.snapshot for each in earlier), None)


def snapshot_of(state: SessionState, after: Step | None = None) -> str | None:
    return SessionSnapshots.of(state).as_of(after.ended_seq if after else None)
