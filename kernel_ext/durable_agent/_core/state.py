"""What is known of one session. Only `fold` changes it."""

from dataclasses import dataclass, field
from typing import Literal

from .data import Json, digest, encode, shorten, visible
from .documents import DocumentLog
from .events import (
    AttemptFailed,
    DocumentChanged,
    GateOpened,
    Outcome,
    RequestMade,
    RunConfigured,
    RunEnded,
    RunPaused,
    RunRecovered,
    RunSteered,
    StepEnded,
    StepShown,
    StepStarted,
)
from .usage import NOTHING, Tally, Usage

RunStatus = Literal["queued", "running", "waiting", "paused", "done", "failed", "cancelled"]
StepStatus = Literal["planned", "waiting", "running"] | Outcome


EXPIRED = "Nobody approved it before its deadline."
SAID = ("prompt", "steer", "reset")
"""The kinds of step that are a person's words, and make no call."""


@dataclass(slots=True)
class Attempt:
    intent: StepStarted
    started_at: float
    configured: RunConfigured | None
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
    gate: GateOpened | None = None
    opened_at: float | None = None
    approved: bool = False
    approved_at: float | None = None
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
    breaks: tuple[Break, ...] = ()

    @property
    def input(self) -> Json:
        return self.proposed if self.edited is None else self.edited

    @property
    def output(self) -> Json:
        return self.outcome.output if self.outcome else None

    @property
    def child(self) -> str | None:
        """The session of the subagent that it called."""
        return self.attempts[-1].intent.child if self.attempts else None

    @property
    def failure(self) -> AttemptFailed | None:
        """How the latest attempt failed, if it did."""
        return self.attempts[-1].failure if self.attempts else None

    @property
    def error(self) -> str | None:
        source = self.outcome or self.failure
        return source.error if source else None

    @property
    def started_at(self) -> float | None:
        if self.kind in SAID:
            return self.ended_at
        return self.attempts[0].started_at if self.attempts else None

    @property
    def status(self) -> StepStatus:
        if self.outcome:
            return self.outcome.status
        if self.gate and not self.approved:
            return "waiting"
        if self.attempts and self.failure is None:
            return "running"
        if self.failure and self.failure.retry_at is None:
            return "failed"
        return "planned"

    @property
    def code(self) -> str:
        """Names this call and no other: with the id in it, not even its twin on another line."""
        return f"{self.number}-{digest([self.id, self.name, self.proposed])[:6]}"

    @property
    def call(self) -> str:
        """Such as `refund(order="1042")`."""
        if not isinstance(self.input, dict):
            return f"{self.name}({shorten(str(self.input), 60)})"
        arguments = ", ".join(f"{name}={encode(value)}" for name, value in self.input.items())
        return f"{self.name}({shorten(visible(arguments[:400]), 100)})"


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
    interrupted: list[Step] = field(default_factory=list)
    deaths: int = 0
    """Since a call last finished."""
    deaths_in: dict[str, int] = field(default_factory=dict)
    """For each tool, since a call of it last finished."""
    pinned: str | None = None
    """The fingerprint of the agent that its fork was given."""
    borrowed: bool = False
    """It came with a fork, and answers no prompt sent to the fork."""

    @property
    def usage(self) -> Usage:
        return self.spent.usage

    @property
    def last(self) -> Step:
        """Its latest step, but for summaries."""
        return next(step for step in reversed(self.steps) if step.kind != "summary")

    @property
    def pending(self) -> list[Step]:
        return [step for step in self.open.values() if step.status == "waiting"]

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
        return "waiting" if self.pending else "running"


@dataclass(slots=True)
class Line:
    """A session's history, with all that it inherits."""

    id: str = ""
    seq: int = 0
    at: float = 0
    """When its last event was written."""
    steps: list[Step] = field(default_factory=list)
    inherited: int = 0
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

    def run_of(self, step: Step) -> Run | None:
        return self.runs[step.run] if step.run else None
