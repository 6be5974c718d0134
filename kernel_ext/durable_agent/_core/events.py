"""Everything that a journal can say. docs/journal.md describes the stored form.

An event that has been released is never changed: add a field with a default, or a new `VERSION`.
Within a session, events name a step by its number.
"""

from dataclasses import field
from typing import Literal

from .data import Json
from .event import EVENT_TYPES as EVENT_TYPES
from .event import Event as Event
from .event import Record as Record
from .event import event
from .journal_events import AddressAnswered as AddressAnswered
from .journal_events import BatchConfigured as BatchConfigured
from .journal_events import EffectBegun as EffectBegun
from .journal_events import JournalAccepted as JournalAccepted
from .journal_events import JournalPurged as JournalPurged
from .journal_events import Origin as Origin
from .journal_events import ProcessExited as ProcessExited
from .journal_events import ProcessStarted as ProcessStarted
from .journal_events import RequestTaken as RequestTaken
from .settings import AgentSpec, Replay
from .usage import Usage as Usage
from .workflow_events import RollbackBegun as RollbackBegun
from .workflow_events import SignalSent as SignalSent
from .workflow_events import SignalTaken as SignalTaken
from .workflow_events import StepCalled as StepCalled

JOURNAL_STREAM = "journal"

Outcome = Literal["done", "failed", "denied", "interrupted", "cancelled"]
PauseCause = Literal[
    "user", "stop", "fork", "edit", "limit", "crashes", "changed", "foreign", "restored", "diverged"
]


@event
class Skipped(Event):
    """Stands in for an event of a later release that is marked as safe to skip."""

    TYPE = "skipped"


# Sessions.


@event
class SessionCreated(Event):
    """With a parent, the session begins with the parent's events up to `upto`."""

    TYPE = "session.created"
    name: str
    cause: Literal["named", "run", "fork", "edit", "child"]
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
    owner: str | None = None
    owner_step: int | None = None
    """For a subagent's session, the session and the step that called it."""


@event
class SessionRenamed(Event):
    TYPE = "session.renamed"
    name: str
    old_line_of: str | None = None


@event
class SessionArchived(Event):
    TYPE = "session.archived"


@event
class RequestMade(Event):
    """A steer, a reset, a summary or a signal, which a re-run cell must not repeat."""

    TYPE = "request.made"
    request: str
    kind: str
    digest: str
    origin: Origin
    request_id: str | None = None
    run: str | None = None
    summary: int | None = None


@event
class ToolAllowed(Event):
    TYPE = "tool.allowed"
    tool: str
    allowed: bool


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
    workflow: bool = False
    """`agent` names a workflow, and `prompt` is its arguments as JSON."""
    owner: tuple[str, int] | None = None
    """The session and the step that called it."""


@event
class RunAttached(Event):
    """The images and tables of its prompt."""

    TYPE = "run.attached"
    VALUE = "items"
    run: str
    items: list[dict[str, Json]]


@event
class RunSteered(Event):
    """A message, or a fresh start, that waits for the run's next turn."""

    TYPE = "run.steered"
    VALUE = "text"
    run: str
    id: str
    kind: Literal["steer", "reset"]
    text: str


@event
class SteerWithdrawn(Event):
    TYPE = "steer.withdrawn"
    run: str
    id: str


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
    fork_at: int | None = None
    """The last step on which a workflow and its journal agree."""


@event
class RunResumed(Event):
    TYPE = "run.resumed"
    run: str
    extra_turns: bool = False
    """A person let the run go past its limit."""
    granted: Usage | None = None
    """A person let it go past its budget, which now counts from this."""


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
    retry: int | None = None
    """The failed step that resuming the workflow makes again."""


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
    again: int | None = None
    """The step whose place it takes, since none has two outcomes."""
    due: float | None = None
    """When a sleep ends, or the wait for a signal."""
    schema: dict[str, Json] | None = None
    """Of that signal."""


@event
class GateOpened(Event):
    TYPE = "gate.opened"
    VALUE = "preview"
    step: int
    reason: str
    warning: str | None = None
    """How the call may repeat an effect."""
    broken: bool = False
    """The policy raised, or the journal is in doubt. Only a decision about this call will do."""
    deadline: float | None = None
    preview: dict[str, Json] | None = None
    """The code or the diff."""


@event
class GateApproved(Event):
    TYPE = "gate.approved"
    VALUE = "arguments"
    step: int
    arguments: dict[str, Json] | None = None
    """Set if the person edited them."""
    standing: bool = False
    """The tool is always allowed in this session."""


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
    """How long the transcript was when a model was asked."""
    context: int = 0
    """The summary or reset that stood for its start."""
    size: int | None = None
    """About how many characters the model was sent."""
    child: str | None = None
    child_run: str | None = None
    """The session and the run that do the step's work."""
    undo: bool = False
    """The tool has an inverse."""


@event
class ReplyStreamed(Event):
    """The next part of a reply that is still arriving."""

    TYPE = "reply.streamed"
    VALUE = "text"
    step: int
    text: str


@event
class StepNoted(Event):
    """The model is told this before its next attempt."""

    TYPE = "step.noted"
    step: int
    text: str
    epochs: list[int]
    """The processes whose loss it reports."""


@event
class StepShown(Event):
    """The images and tables of a result or a prompt."""

    TYPE = "step.shown"
    VALUE = "items"
    step: int
    items: list[dict[str, Json]]
    text: str | None = None
    """What the model reads in place of the result."""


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
    delegated: Usage | None = None
    """What a subagent spent, which its own session's events hold as `usage`."""
    shared: dict[str, int] = field(default_factory=dict)
    """For each journal document that the step changed, the `seq` of the change."""
    replaced: bool = False
    """A person gave this result, in a fork or for a call that was interrupted."""
    raised: dict[str, Json] | None = None
    """A task's exception, as its workflow gets it."""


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
