"""Tracks what each call of the user's code reads and changes, and stores that with its outcome."""

from dataclasses import dataclass

from ..._core import events as e
from ..._core.state import SessionState, Step
from ..._core.step_kinds import CODE_KINDS
from ..._runtime.calls import CallScope, RunningAttempt
from ..._runtime.interfaces import Interceptor, Turn
from ..calls.attempt import ToolAttempt
from .input_records import CallRecord


class Inputs(Interceptor):
    kinds = CODE_KINDS

    def around(self, turn: Turn, step: Step, attempt: RunningAttempt) -> CallScope:
        assert isinstance(attempt, ToolAttempt)
        return _Tracking(CallRecord(self.engine, turn.state.id, turn.run.id, step.number), attempt)


@dataclass
class _Tracking(CallScope):
    record: CallRecord
    attempt: ToolAttempt

    def enter(self) -> None:
        self.record.begin(self.attempt.tool.dependencies(self.attempt.arguments))

    def exit(self) -> None:
        self.record.end()

    def discard(self) -> None:
        self.record.post()

    def commit(self, state: SessionState, step: Step, outcome: list[e.Event]) -> list[e.Event]:
        # An unsafe call needs no mark: its intent shows that it has an effect.
        is_safe = step.kind != "undo" and step.attempts[-1].intent.replay == "safe"
        self.record.write_inputs(state, step, effect=is_safe and self.attempt.has_effect)
        self.record.write_changes()
        return outcome
