"""`Step`: one row of the timeline."""

import copy
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from .._core import state as core
from .._core.errors import InvalidInput, NotFound
from .._core.exact_values import readable_arguments
from .._core.step_kinds import CODE_KINDS, WAIT_KINDS
from .._features.sessions import forks
from .._integrations.models.wire import sent_for
from .._runtime import commands, model_requests
from .._runtime.engine import Engine
from . import host
from .rerun import Rerun

if TYPE_CHECKING:
    from .session import Session

T = TypeVar("T")


class Step:
    """One entry in a session's history: a prompt, a call or a wait.

    Its properties always show the latest committed state, not a snapshot.
    """

    def __init__(self, engine: Engine, session: str, step: core.Step) -> None:
        self._engine, self._session = engine, session
        self._id, self._number, self._kind, self._code = step.id, step.number, step.kind, step.code
        self._ended = step if step.outcome else None

    def _read(self, question: Callable[[core.Step], T]) -> T:
        if self._ended:
            return question(self._ended)
        ledger = self._engine.ledger
        return self._engine.loop.read(
            lambda: question(ledger.state_of(self._session).step(self._number))
        )

    @property
    def id(self) -> str:
        return self._id

    @property
    def number(self) -> int:
        """The step's position in its session, counted from 1."""
        return self._number

    @property
    def session(self) -> "Session":
        from .session import Session

        return Session(self._engine, self._session)

    @property
    def kind(self) -> str:
        """The kind of step, such as `prompt`, `model`, `tool` or `task`. Releases may add more."""
        return self._kind

    @property
    def name(self) -> str:
        """The name of the tool or the model that the step calls."""
        return self._read(lambda step: step.name)

    @property
    def status(self) -> core.StepStatus:
        return self._read(lambda step: step.status)

    @property
    def input(self) -> Any:
        """A prompt's text, or a tool's arguments as they were approved."""
        return self._read(lambda step: copy.deepcopy(readable_arguments(step.input)))

    @property
    def output(self) -> Any:
        """The step's result, as JSON data. For a model call, a dict with `text` and `calls`."""
        return self._read(lambda step: copy.deepcopy(step.output))

    @property
    def error(self) -> str | None:
        return self._read(lambda step: step.error)

    @property
    def inputs(self) -> list[str]:
        """The names of what the call depended on, such as "value:sales" and "code:lookup"."""
        return self._read(lambda step: list(step.inputs.hashes) if step.inputs else [])

    @property
    def untracked(self) -> list[str]:
        """The `inputs` that contain a live object or a credential. Their content is ignored."""
        return self._read(lambda step: list(step.inputs.untracked) if step.inputs else [])

    @property
    def decided_by(self) -> str | None:
        """On PostgreSQL, who approved, denied, resolved or cancelled the step. Otherwise None."""
        return self._read(lambda step: step.decided_by)

    @property
    def child(self) -> "Session | None":
        """The session of the agent or workflow that the step called last, or None."""
        from .session import Session

        child = self._read(lambda step: step.children[-1][0] if step.children else None)
        return Session(self._engine, child) if child else None

    @property
    def request(self) -> dict[str, Any] | None:
        """For a model call, the request body that its last attempt sent. Otherwise None."""
        ledger = self._engine.ledger

        def rebuild() -> tuple[Any, Any] | None:
            state = ledger.state_of(self._session)
            step = state.step(self._number)
            if not step.attempts:
                return None
            found = model_requests.rebuild(ledger, state, step, step.attempts[-1])
            outcome = step.raw or step.outcome
            return (found[0], outcome and outcome.output) if found else None

        found = self._engine.loop.read(rebuild)
        return sent_for(*found) if found else None

    def rerun(self) -> Rerun:
        """Repeat only this call in a fork, with the same inputs, and compare the results.

        Blocks until the call has ended or waits for approval.
        """
        from .run import Run

        engine, here = self._engine, host.current()
        wanted = forks.Fork(here.requester(), here.execution, again=True)

        def fork() -> tuple[Run, Step]:
            state = engine.ledger.state_of(self._session)
            step = state.step(self._number)
            if not (step.attempts and step.run) or step.kind in ("summary", "undo"):
                raise InvalidInput(
                    f"Step {step.number} is a {step.kind} that made no call of its own, so "
                    "there is none to make again. Use session.fork()."
                )
            new = engine.ledger.state_of(forks.fork(engine, state, step, wanted))
            if new.only and new.step(step.number).outcome is None:
                commands.resume(engine, new, new.runs[step.run])
            return Run(engine, new.id, step.run), Step(engine, new.id, new.step(step.number))

        run, again = engine.loop.call(fork)
        here.show(run, None)
        run._settle()
        return Rerun(self, again)

    @property
    def attempts(self) -> int:
        """The number of attempts (stored intents). Zero means that the call never started."""
        return self._read(lambda step: len(step.attempts))

    @property
    def started_at(self) -> datetime | None:
        return _moment(self._read(lambda step: step.started_at))

    @property
    def ended_at(self) -> datetime | None:
        return _moment(self._read(lambda step: step.ended_at))

    @property
    def code(self) -> str:
        """A code such as "5-a3f9c2", which `approve` and `deny` accept instead of the step."""
        return self._code

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and other._id == self._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        def describe(step: core.Step) -> str:
            plain = step.kind if step.kind == step.name else f"{step.kind} {step.name}"
            what = step.call if step.kind in (*CODE_KINDS, *WAIT_KINDS) else plain
            code = f", code {step.code}" if step.gate and step.status == "waiting" else ""
            return f"<Step {step.number} {what}: {step.status}{code}>"

        try:
            return self._read(describe)
        except NotFound:
            return "<Step that is no longer in the journal>"


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
