"""Computes the ids and parents of spans. Ids are hashes of journal data, so all processes agree.

A run can end and then continue, through `resume()` or a rollback. Each such part of the run is a
"leg", and has its own span. A leg is identified by the `seq` of the `run.ended` event before it,
and the first leg by 0.
"""

from dataclasses import dataclass

from ..._core import events as e
from ..._core.data import digest
from ..._core.state import Attempt, Run, SessionState, Step
from ..._core.step_kinds import CHILD_KINDS
from ..._runtime.event_cache import EventCache


def span_id(*parts: object) -> int:
    return int(digest(parts)[:16], 16) or 1


@dataclass(frozen=True)
class RunPlace:
    cache: EventCache
    state: SessionState
    run: Run

    @property
    def inherited(self) -> int:
        """The last `seq` that a fork inherited. Events up to it belong to the parent's trace."""
        return self.cache.entry(self.state.id).created.upto

    @property
    def owner(self) -> tuple["RunPlace", Step] | None:
        if not self.run.owner or self.run.owner[0] not in self.cache.catalog.sessions:
            return None
        state, number = self.cache.state_of(self.run.owner[0]), self.run.owner[1]
        step = state.standing_in(number) if number <= len(state.steps) else None
        run = state.run_of(step) if step else None
        return (RunPlace(self.cache, state, run), step) if step and run else None

    @property
    def root(self) -> "RunPlace":
        return owner[0].root if (owner := self.owner) else self

    @property
    def trace_id(self) -> int:
        root = self.root
        return int(digest([root.state.id, root.run.id]), 16) or 1

    def leg_id(self, leg: int) -> int:
        return span_id(self.state.id, self.run.id, leg)

    def attempt_id(self, step: Step, attempt: Attempt) -> int:
        return span_id(self.state.id, step.number, "attempt", attempt.seq)

    def leg_at(self, seq: int) -> int:
        run = self.run
        if run.ended_seq < seq:
            ended = run.ended_seq
        elif run.failed_seq is None and run.rollback is None:
            ended = 0
        else:  # the run has ended since `seq`, and the state has only its latest ending
            since = max(run.steps[0].planned_seq if run.steps else 0, self.inherited)
            earlier = reversed(self.cache.between(self.state.id, since, max(seq - 1, since)))
            ends = (
                r.seq for r in earlier if isinstance(r.event, e.RunEnded) and r.event.run == run.id
            )
            ended = next(ends, 0)
        return ended if ended > self.inherited else 0

    def start_of(self, leg: int, end: e.Record) -> float:
        steps, run = self.run.steps, self.run.id
        if not leg and steps and steps[0].planned_seq > self.inherited:
            return steps[0].planned_at
        later = self.cache.between(self.state.id, leg or self.inherited, end.seq)
        starting_events = (e.RunResumed, e.RollbackBegun, e.StepPlanned)
        return next(
            (r.at for r in later if isinstance(r.event, starting_events) and r.event.run == run),
            end.at,
        )

    def parent_of(self, leg: int, start: float) -> int | None:
        if (found := self.owner) is None:
            return self.leg_id(0) if leg else None
        owner, step = found
        attempt = next((a for a in reversed(step.attempts) if a.started_at <= start), None)
        if attempt and step.kind not in CHILD_KINDS:
            return owner.attempt_id(step, attempt)
        # A workflow step that runs a child has no span apart from the child run's span.
        return owner.leg_id(owner.leg_at(attempt.seq if attempt else step.planned_seq))
