"""Everything that a journal can say. docs/journal.md describes the stored form.

An event that has been released is never changed: add a field with a default, or a new `VERSION`.
Within a session, events name a step by its number.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, TypeVar, cast, dataclass_transform

from pydantic.dataclasses import dataclass as checked_dataclass

from .data import Json
from .settings import AgentSpec, Frozen, Replay

JOURNAL_STREAM = "journal"

Outcome = Literal["done", "failed", "denied", "interrupted", "cancelled"]
PauseCause = Literal[
    "user", "stop", "fork", "edit", "limit", "crashes", "changed", "foreign", "restored"
]

EVENT_TYPES: dict[str, type["Event"]] = {}


@dataclass(frozen=True, slots=True)
class Event:
    TYPE: ClassVar[str]
    VERSION: ClassVar[int] = 1
    VALUE: ClassVar[str | None] = None
    """The one field that may be large. It is stored apart, and only once if it is large."""


E = TypeVar("E", bound=Event)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def event(kind: type[E]) -> type[E]:
    """A dataclass that pydantic checks. As a model it would be three objects, not one."""
    checked = cast(type[E], checked_dataclass(kind, frozen=True, slots=True, kw_only=True))
    EVENT_TYPES[checked.TYPE] = checked
    return checked


class Record(NamedTuple):
    """An event in its place."""

    stream: str
    seq: int
    at: float
    epoch: int
    """The process that wrote it."""
    event: Event


@checked_dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """Tokens, as the provider counted them."""

    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
        )


class Origin(Frozen):
    """The cell that made a request. A hint, since editors change ids."""

    cell: str | None = None
    source: str | None = None
    """A digest of the cell's source."""
    ordinal: int = 0
    """How many `%%agent` prompts the cell had sent before this one."""
    place: int | None = None
    """Its position among the saved notebook's code cells."""
    anchor: str | None = None
    """The id of the first of those. If that is gone too, all ids were replaced."""
    outside: bool = False
    """It came from the command line, so it is no cell's and no script's."""


@event
class Skipped(Event):
    """Stands in for an event of a later release that is marked as safe to skip."""

    TYPE = "skipped"


# The journal's own stream.


@event
class ProcessStarted(Event):
    TYPE = "process.started"
    pid: int
    born: float
    host: str
    user: str
    """A keyed hash that tells users apart, and names none."""


@event
class ProcessExited(Event):
    TYPE = "process.exited"
    left_unfinished: bool


@event
class RequestTaken(Event):
    """A stored request is now another cell's, or another script's."""

    TYPE = "request.taken"
    request: str
    origin: Origin


@event
class EffectBegun(Event):
    """An unsafe tool was started. Related lines look here, so they need not load each other."""

    TYPE = "effect.begun"
    tool: str
    step: int
    step_id: str
    session: str
    family: str
    run: str
    request: str


@event
class AddressAnswered(Event):
    TYPE = "address.answered"
    address: str


@event
class JournalPurged(Event):
    TYPE = "journal.purged"
    sessions: list[str]


@event
class JournalAccepted(Event):
    """The user chose to go on with a history that may lack its end."""

    TYPE = "journal.accepted"


# Sessions.


@event
class SessionCreated(Event):
    """With a parent, the session begins with the parent's events up to `upto`."""

    TYPE = "session.created"
    name: str
    cause: Literal["named", "run", "fork", "edit"]
    family: str
    """The id of the oldest ancestor."""
    parent: str | None = None
    upto: int = 0
    at_step: int | None = None
    agent: str | None = None
    """The agent that goes on with the unfinished run of a fork."""
    fingerprint: str | None = None
    """Of that agent, if it was given for this fork."""
    key: str | None = None
    """A digest of what was asked for, so that a re-run cell gets the same fork."""
    request_id: str | None = None
    origin: Origin | None = None


@event
class SessionRenamed(Event):
    TYPE = "session.renamed"
    name: str
    old_line_of: str | None = None


@event
class SessionArchived(Event):
    TYPE = "session.archived"


# Runs.


@event
class RunRequested(Event):
    TYPE = "run.requested"
    VALUE = "prompt"
    run: str
    request: str
    """The id of the first run of this request."""
    agent: str
    prompt: str
    digest: str
    alone: bool = False
    """The run was given a session of its own."""
    request_id: str | None = None
    origin: Origin


@event
class RunConfigured(Event):
    """What the run's next calls are made with."""

    TYPE = "run.configured"
    VALUE = "agent"
    run: str
    agent: AgentSpec
    constants: dict[str, str]
    """A short hash of each simple global that the tools only read."""


@event
class RunPaused(Event):
    TYPE = "run.paused"
    run: str
    cause: PauseCause
    reason: str


@event
class RunResumed(Event):
    TYPE = "run.resumed"
    run: str
    extra_turns: bool = False
    """A person let the run go past its limit."""


@event
class RunRecovered(Event):
    """A process took the run over from one that is gone."""

    TYPE = "run.recovered"
    run: str
    steps: list[int]
    """Those that had an intent and no outcome."""
    died: bool
    """False if the other process exited in good order."""


@event
class RunEnded(Event):
    TYPE = "run.ended"
    VALUE = "output"
    run: str
    status: Literal["done", "failed", "cancelled"]
    reason: str | None = None
    output: Json = None
    fingerprint: str | None = None
    """Of the agent that answered."""
    resumable: bool = False
    withdrawn: bool = False
    """The prompt was edited before its turn came."""


# Steps.


@event
class StepPlanned(Event):
    TYPE = "step.planned"
    VALUE = "input"
    step: int
    key: str
    """The same whenever a driver proposes the same step."""
    kind: str
    name: str
    input: Json = None
    run: str | None = None
    parent: int | None = None
    problem: str | None = None
    """Why the step can never start."""


@event
class GateOpened(Event):
    TYPE = "gate.opened"
    step: int
    reason: str
    warning: str | None = None
    """How the call may repeat an effect."""


@event
class GateApproved(Event):
    TYPE = "gate.approved"
    VALUE = "arguments"
    step: int
    arguments: dict[str, Json] | None = None
    """Set if the person edited them."""


@event
class StepStarted(Event):
    """The intent."""

    TYPE = "step.started"
    step: int
    attempt: int
    name: str
    replay: Replay
    digest: str
    """Of the request to a model, or of a tool's checked arguments."""
    messages: int | None = None
    """How much of the transcript a model was sent."""


@event
class StepPrinted(Event):
    TYPE = "step.printed"
    VALUE = "text"
    step: int
    text: str


@event
class AttemptFailed(Event):
    """An attempt is over, and the step is not."""

    TYPE = "attempt.failed"
    step: int
    error: str
    traceback: str | None = None
    trouble: str | None = None
    """Each kind has its own number of retries."""
    retry_at: float | None = None
    """None if only resuming the run brings another attempt."""
    cut_off: bool = False
    """Nobody saw how it ended."""
    usage: Usage | None = None


@event
class StepEnded(Event):
    """The outcome."""

    TYPE = "step.ended"
    VALUE = "output"
    step: int
    status: Outcome
    output: Json = None
    error: str | None = None
    traceback: str | None = None
    usage: Usage | None = None
    shared: dict[str, int] = field(default_factory=dict)
    """For each journal document that the step changed, the `seq` of the change."""
    replaced: bool = False
    """A person gave this result, in a fork."""


@event
class StepOutlived(Event):
    """A call that had been given up came to an end after all. Its status stays."""

    TYPE = "step.outlived"
    VALUE = "result"
    step: int
    result: str


@event
class DocumentChanged(Event):
    """In a session's stream, or in the stream of a journal document."""

    TYPE = "document.changed"
    VALUE = "patch"
    name: str
    version: int
    patch: list[dict[str, Json]]
    """RFC 6902, with `add`, `remove` and `replace` alone, and our own `append` for text."""
    whole: bool = False
    """The patch replaces the root, so earlier changes need not be read."""
    step: int | None = None
