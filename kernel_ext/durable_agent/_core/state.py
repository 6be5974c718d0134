"""What is known of one session. Only `fold` changes it."""

from dataclasses import dataclass, field
from typing import Literal

from .data import Json, digest, encode, shorten, visible
from .documents import DocumentLog
from .error_codes import ErrorCode
from .events import (
    AttemptFailed,
    CallInputsRead,
    Change,
    DocumentChanged,
    GateOpened,
    HookDecided,
    ModelSwitched,
    Outcome,
    RequestMade,
    RollbackBegun,
    RunConfigured,
    RunEnded,
    RunPaused,
    RunRecovered,
    RunRedone,
    RunSteered,
    SignalSent,
    StepEnded,
    StepShown,
    StepStarted,
)
from .exact_values import readable, readable_arguments
from .mirrors import Mirror
from .step_kinds import KINDS_WITHOUT_INTENT, MESSAGE_KINDS, WAIT_KINDS
from .usage import NOTHING, Tally, Usage

RunStatus = Literal["queued", "running", "waiting", "paused", "done", "failed", "cancelled"]
StepStatus = Literal["planned", "waiting", "running"] | Outcome


@dataclass(slots=True)
class Attempt:
    intent: StepStarted
    started_at: float
    configured: RunConfigured | None
    seq: int = 0
    decision: HookDecided | None = None
    """What hooks made of a model's request."""
    ended_at: float | None = None
    failure: AttemptFailed | None = None
    partial: str = ""
    """As much of a reply as was stored while it arrived."""


@dataclass(frozen=True, slots=True)
class Break:
    """An outage: from the last that was heard of one process, until another took over."""

    recovery: RunRecovered
    since: float
    until: float
    saved: Usage = NOTHING
    calls: int = 0
    """What the run had spent, and its finished calls: starting again would repeat both."""
    waiting: int | None = None
    """The step that it is drawn at, if that had not started."""


@dataclass(slots=True)
class Step:
    id: str
    number: int
    key: str
    kind: str
    name: str
    proposed: Json
    """The input as the driver gave it."""
    run: str | None
    parent: int | None
    problem: str | None
    planned_seq: int
    planned_at: float = 0
    due: float | None = None
    schema: dict[str, Json] | None = None
    again: int | None = None
    successor: int | None = None
    """The step whose place it took, and the one that took its own."""
    called: tuple[tuple[str, str], ...] = ()
    """The sessions and the runs that its code has started."""
    gate: GateOpened | None = None
    opened_at: float | None = None
    approved: bool = False
    approved_at: float | None = None
    approved_by: str | None = None
    carried: int | None = None
    allowed: bool = False
    """It was approved because its tool is always allowed."""
    edited: Json = None
    attempts: list[Attempt] = field(default_factory=list)
    failures: int = 0
    """Failed attempts since the run was last resumed."""
    printed: tuple[str, ...] = ()
    changes: tuple[DocumentChanged, ...] = ()
    notes: tuple[str, ...] = ()
    shown: StepShown | None = None
    outcome: StepEnded | None = None
    ended_seq: int | None = None
    ended_at: float | None = None
    late_result: str | None = None
    usage: Usage | None = None
    inherited: bool = False
    borrowed: bool = False
    """It was made before a fork, even if the fork has replaced its result."""
    breaks: tuple[Break, ...] = ()
    switches: tuple[ModelSwitched, ...] = ()
    decisions: dict[str, HookDecided] | None = None
    rewritten: Json = None
    """The arguments, if a hook has changed them."""
    unreviewed: bool = False
    """It has ended, but hooks have yet to see the result, so nothing else may."""
    raw: StepEnded | None = None
    """The outcome as it was, if a hook has changed it."""
    inputs: CallInputsRead | None = None
    own_changes: tuple[Change, ...] = ()
    """What its call did to its inputs."""

    @property
    def reused(self) -> str | None:
        """The id of the step whose result it took, in place of making a call."""
        return self.attempts[-1].intent.reused if self.attempts else None

    @property
    def origin(self) -> str:
        is_replaced = self.outcome is not None and self.outcome.replaced
        return self.id if is_replaced else self.reused or self.id

    def decided(self, point: str) -> HookDecided | None:
        return self.decisions.get(point) if self.decisions else None

    @property
    def decided_by(self) -> str | None:
        """In a shared journal, who approved it, or else who denied, resolved or cancelled it."""
        approver = self.approved_by if self.approved and self.status != "denied" else None
        return approver or (self.outcome.by if self.outcome else None)

    @property
    def offered(self) -> Json:
        """The arguments that its gate shows."""
        return self.proposed if self.rewritten is None else self.rewritten

    @property
    def input(self) -> Json:
        return self.offered if self.edited is None else self.edited

    @property
    def output(self) -> Json:
        return readable(self.stored_output)

    @property
    def stored_output(self) -> Json:
        """With its exact form, if it has one."""
        return self.outcome.output if self.outcome else None

    @property
    def child(self) -> str | None:
        """The session that does its work, so that no call is in flight for it."""
        return self.attempts[-1].intent.child if self.attempts else None

    @property
    def children(self) -> tuple[tuple[str, str], ...]:
        """Sessions and runs."""
        intent = self.attempts[-1].intent if self.attempts else None
        if intent and intent.child and intent.child_run:
            return ((intent.child, intent.child_run),)
        return self.called

    @property
    def failure(self) -> AttemptFailed | None:
        """How the latest attempt failed, if it did."""
        return self.attempts[-1].failure if self.attempts else None

    @property
    def error(self) -> str | None:
        source = self.outcome or self.failure
        return source.error if source else None

    @property
    def error_code(self) -> ErrorCode | None:
        return self.outcome.error_code if self.outcome else None

    @property
    def started_at(self) -> float | None:
        if self.kind in MESSAGE_KINDS:
            return self.ended_at
        if self.kind in KINDS_WITHOUT_INTENT:
            return self.planned_at
        return self.attempts[0].started_at if self.attempts else None

    @property
    def status(self) -> StepStatus:
        if self.outcome:
            return self.outcome.status
        if (self.gate and not self.approved) or self.kind in WAIT_KINDS:
            return "waiting"
        if self.attempts and self.failure is None:
            return "running"
        if self.failure and self.failure.retry_at is None:
            return "failed"
        return "planned"

    @property
    def code(self) -> str:
        """Names this call and no other: with the id in it, not even its twin on another line."""
        return f"{self.number}-{digest([self.id, self.name, self.offered])[:6]}"

    @property
    def call(self) -> str:
        return call_in_words(self.kind, self.name, self.input)


def call_in_words(kind: str, name: str, given: Json) -> str:
    """Such as `refund(order="1042")`."""
    if kind == "undo":
        return f"{name}(for {given.get('undoes')})"
    if not isinstance(given, dict):
        return f"{name}({shorten(str(given), 60)})"
    given = {"name": name, **given} if kind == "signal" else readable_arguments(given)
    arguments = ", ".join(f"{label}={encode(value)}" for label, value in given.items())
    return f"{'wait_for' if kind == 'signal' else name}({shorten(visible(arguments[:400]), 100)})"


@dataclass(slots=True)
class Flow:
    """What a workflow's function is replayed against: its steps since it last began afresh."""

    steps: dict[str, Step] = field(default_factory=dict)
    """The latest of each key."""
    ended: list[Step] = field(default_factory=list)
    """Outcomes for the function, in the order in which they came."""
    unresolved_tasks: dict[int, Step] = field(default_factory=dict)
    """Tasks that may have run. The function hears nothing of one until a person has said."""
    retry: int | None = None
    waited: bool = False


@dataclass(slots=True)
class Run:
    id: str
    request: str
    agent: str
    prompt: str
    epoch: int
    """The last process to work on it."""
    steps: list[Step] = field(default_factory=list)
    open: dict[int, Step] = field(default_factory=dict)
    """Steps without an outcome, by number. A summary is not among them: nothing waits for it."""
    steers: dict[str, RunSteered] = field(default_factory=dict)
    """What waits for its next turn, by id."""
    attached: list[dict[str, Json]] | None = None
    configured: RunConfigured | None = None
    paused: RunPaused | None = None
    ended: RunEnded | None = None
    ended_seq: int = 0
    ended_at: float | None = None
    failed_seq: int | None = None
    """Where it last failed."""
    spent: Tally = field(default_factory=Tally)
    granted: Usage = NOTHING
    """Where its budgets start."""
    calls: int = 0
    """That have finished."""
    turns: int = 0
    turns_granted: int = 0
    """Where the count for `max_turns` starts."""
    corrections: int = 0
    """How many times in a row the model has been asked for a usable answer."""
    interrupted: list[Step] = field(default_factory=list)
    deaths: int = 0
    """Since a call last finished."""
    deaths_in: dict[str, int] = field(default_factory=dict)
    """For each tool, since a call of it last finished."""
    pinned: str | None = None
    """The fingerprint of the agent that its fork was given."""
    borrowed: bool = False
    """It came with a fork, and answers no prompt sent to the fork."""
    flow: Flow | None = None
    """Set for a workflow."""
    signals: dict[str, tuple[SignalSent, float]] = field(default_factory=dict)
    """Those that wait to be taken, by id, each with the time at which it came."""
    refused: tuple[str, ...] = ()
    """Why the latest early signals were dropped."""
    owner: tuple[str, int] | None = None
    made_by: str | None = None
    """The id of the step that asked for it first. Others may have found it by its request id."""
    rollback: RollbackBegun | None = None
    rollback_seq: int = 0
    decisions: dict[str, HookDecided] = field(default_factory=dict)
    unreviewed: dict[int, Step] = field(default_factory=dict)
    blocked: HookDecided | None = None
    """A hook has refused a request or a reply, which ends the run."""
    owed: dict[str, int] | None = None
    """By call, the steps whose approval passes on if a harness asks for the same again."""
    values: dict[str, dict[str, str]] | None = None
    """By tool, the hashes of the inputs that it continues with. None if they were not recorded."""
    values_epoch: int = 0
    """The process that has those values."""
    last_read: dict[str, CallInputsRead] = field(default_factory=dict)
    """By tool, the inputs of its latest call."""
    own_changes: list[Change] = field(default_factory=list)
    """What hooks and a workflow's own code did to their inputs."""
    redone: RunRedone | None = None

    @property
    def kind(self) -> str:
        return "workflow" if self.flow else "agent"

    @property
    def usage(self) -> Usage:
        return self.spent.usage

    @property
    def output(self) -> Json:
        return readable(self.ended.output) if self.ended else None

    @property
    def answered_with(self) -> str | None:
        """The fingerprint of the agent that ended it."""
        stored = self.ended.fingerprint if self.ended else None
        return self.configured.agent.current_form(stored) if self.configured else stored

    @property
    def is_all_reused(self) -> bool:
        """It was redone, and no call had to be made."""
        if not (self.redone and self.status == "done"):
            return False
        return all(step.reused or step.inherited or not step.attempts for step in self.steps)

    @property
    def last(self) -> Step:
        """Its latest step, but for summaries."""
        return next(step for step in reversed(self.steps) if step.kind != "summary")

    @property
    def pending(self) -> list[Step]:
        """The steps at a gate."""
        return [step for step in self.open.values() if step.gate and not step.approved]

    @property
    def unresolved_tasks(self) -> list[Step]:
        return list(self.flow.unresolved_tasks.values()) if self.flow and not self.rollback else []

    @property
    def over(self) -> bool:
        """Nothing more will happen to it. A failed run is not over while it can be resumed."""
        return self.ended is not None and not self.ended.resumable

    @property
    def status(self) -> RunStatus:
        if self.ended:
            return self.ended.status
        if self.paused:
            return "paused"
        if not self.steps:
            return "queued"
        idle = self.open and all(step.kind in WAIT_KINDS for step in self.open.values())
        return "waiting" if idle or self.unresolved_tasks or self.pending else "running"


@dataclass(slots=True)
class SessionState:
    """A session's history, with all that it inherits."""

    id: str = ""
    seq: int = 0
    at: float = 0
    """When its last event was written."""
    steps: list[Step] = field(default_factory=list)
    inherited: int = 0
    borrowed: int = 0
    """So many of the first steps are, which the next parting need not look at again."""
    runs: dict[str, Run] = field(default_factory=dict)
    unfinished: dict[str, Run] = field(default_factory=dict)
    """In the order of their turn."""
    documents: dict[str, DocumentLog] = field(default_factory=dict)
    asked: dict[str, RequestMade] = field(default_factory=dict)
    allowed: dict[str, int] = field(default_factory=dict)
    """The tools that are always allowed, each with the process that said so."""
    volatile: dict[int, str] = field(default_factory=dict)
    """By process, what the model is to be told once that has gone."""
    context: Step | None = None
    """The summary or the reset that the model's context begins with."""
    summary: Step | None = None
    """The one that is being made."""
    failed_summary: Step | None = None
    overflow: StepStarted | None = None
    """The smallest request that the model has found too long."""
    switch: ModelSwitched | None = None
    welcomed: bool = False
    """The hooks of its start have let it begin."""
    reused: set[str] = field(default_factory=set)
    """The ids of the steps elsewhere whose results its own have taken."""
    only: int | None = None
    """The one call that this fork is to make."""
    mirrors: dict[str, Mirror] = field(default_factory=dict)
    characters_a_token: float = 3
    spent: Tally = field(default_factory=Tally)

    @property
    def usage(self) -> Usage:
        return self.spent.usage

    @property
    def context_number(self) -> int:
        return self.context.number if self.context else 0

    @property
    def latest(self) -> Run | None:
        """The run whose turn it is, or else the last."""
        return self.head or next(reversed(self.runs.values()), None)

    @property
    def head(self) -> Run | None:
        """The run whose turn it is."""
        return next(iter(self.unfinished.values()), None)

    def step(self, number: int) -> Step:
        return self.steps[number - 1]

    def standing_in(self, number: int) -> Step:
        """The step, or the latest to have taken its place."""
        step = self.step(number)
        while step.successor:
            step = self.step(step.successor)
        return step

    def original(self, step: Step) -> Step:
        """The interrupted step that a person resolved with this one, or else itself."""
        while step.again and self.step(step.again).status == "interrupted":
            step = self.step(step.again)
        return step

    def run_of(self, step: Step) -> Run | None:
        return self.runs[step.run] if step.run else None
