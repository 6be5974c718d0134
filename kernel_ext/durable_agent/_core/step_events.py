"""The events of steps and documents. `events` exports them."""

from dataclasses import field
from typing import Literal

from .data import Json
from .error_codes import ErrorCode, code_in_stored_text
from .event import Event, event
from .settings import ReplayPolicy
from .usage import Usage

Outcome = Literal["done", "failed", "denied", "interrupted", "cancelled"]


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
    inputs: dict[str, str] = field(default_factory=dict)
    """The hashes of the call's inputs as it was proposed."""
    earlier: tuple[str, int] | None = None
    """The session and the step of the same call with other inputs, whose result can be kept."""


@event
class GateApproved(Event):
    TYPE = "gate.approved"
    VALUE = "arguments"
    step: int
    arguments: dict[str, Json] | None = None
    """Set if the person edited them."""
    standing: bool = False
    """The tool is always allowed in this session."""
    carried: int | None = None
    """The step at which this very call was approved, and then never begun."""
    by: str | None = None


@event
class StepStarted(Event):
    """The intent."""

    TYPE = "step.started"
    step: int
    attempt: int
    name: str
    replay: ReplayPolicy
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
    fallback: int = 0
    """The model's place among the agent's."""
    reused: str | None = None
    """No call is made. The result is that of the step with this id."""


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
    owed: bool = False
    """It was approved and never begun, so its harness may ask for it once more."""
    by: str | None = None
    code: ErrorCode | None = None

    @property
    def error_code(self) -> ErrorCode | None:
        return self.code or code_in_stored_text(self.error)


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
    by: str | None = None
