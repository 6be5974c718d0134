"""The points before and after a call at which a process can be crashed on purpose."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import events as e
from .errors import InvalidInput
from .state import Step

_OF_AN_OUTCOME = (
    *(e.StepPrinted, e.ReplyStreamed, e.StepShown, e.DocumentChanged, e.AddressAnswered),
    *(e.CallInputsRead, e.InputsChanged, e.SnapshotTaken, e.ChunksListed, e.ChunksStored),
)


@dataclass(frozen=True)
class Point:
    side: str
    stage: str
    target: str | None = None
    """A step's number, name or kind. None matches any call."""

    def __post_init__(self) -> None:
        known = self.side in ("before", "after") and self.stage in ("intent", "effect", "outcome")
        if not known or (self.target or "1").strip("0 ") == "":
            raise InvalidInput(
                "Name a point, as in `%agent crash after effect refund`: before or after; then "
                "intent, effect or outcome; then perhaps a step or a tool. Nothing is armed."
            )

    def __str__(self) -> str:
        call = f"step {self.target}" if (self.target or "").isdecimal() else self.target
        return f"{self.side} the {self.stage} of {call or 'the next call'}"

    def fits(self, event: e.Event, step: Step) -> bool:
        """Whether this point is directly before or after the given event of the step."""
        at_start = self.stage == "intent" or (self.side, self.stage) == ("before", "effect")
        if at_start:
            is_beside = isinstance(event, e.StepStarted)
        else:
            is_beside = isinstance(event, e.StepEnded) and has_returned(event, step)
        return is_beside and self.target in (None, str(step.number), step.name, step.kind)

    def kept(self, records: Sequence[e.Record], index: int) -> int:
        """The number of records that survive a crash at this point, next to the record `index`."""
        if (self.side, self.stage) == ("before", "intent"):
            return index
        if (self.side, self.stage) in (("after", "effect"), ("before", "outcome")):
            return _start_of_outcome(records, index)
        return index + 1


def has_returned(event: e.StepEnded, step: Step) -> bool:
    return bool(step.attempts) and event.status in ("done", "failed") and not event.replaced


def _start_of_outcome(records: Sequence[e.Record], index: int) -> int:
    """The index of the first event, such as a document change, that commits with this outcome."""
    while index and isinstance(records[index - 1].event, _OF_AN_OUTCOME):
        index -= 1
    return index
