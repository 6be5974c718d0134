"""Finds the steps of earlier runs whose results a redone run may reuse."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from . import events as e
from .data import Json, digest
from .state import Run, SessionState, Step
from .step_kinds import KINDS_WITHOUT_INTENT
from .usage import NOTHING

Key = tuple[int, str]


class Precedent(NamedTuple):
    """The same call in an earlier run, made after the same results."""

    state: SessionState
    run: Run
    step: Step


def has_effect(step: Step) -> bool:
    """Whether making the call again could repeat a side effect."""
    if not step.attempts or step.kind == "model":
        return False
    intent = step.attempts[-1].intent
    is_noted = bool(step.inputs and step.inputs.effect)
    is_shared = bool(step.outcome and step.outcome.shared)
    return intent.replay != "safe" or intent.undo or bool(step.gate) or is_noted or is_shared


def is_same_result(step: Step, other: Step | None) -> bool:
    """Whether two steps have the same result.

    Model replies must come from the same call. Equal text is not enough, because the replies may
    answer different requests.
    """
    if other is None or other.outcome is None:
        return False
    return step.origin == other.origin if step.kind == "model" else _result(step) == _result(other)


def _result(step: Step) -> Json:
    shown = step.shown and [step.shown.text, step.shown.items]
    return [step.kind, step.name, step.status, digest(step.stored_output), step.error, shown]


def _keyed(steps: Iterable[Step], lap: int = 0) -> Iterator[tuple[Key, Step]]:
    """Pair each step with its lap and its key.

    A workflow that starts afresh uses its keys again, so each prompt step begins a new lap.
    """
    for step in steps:
        if step.kind == "prompt":
            lap += 1
        yield (lap, step.key), step


@dataclass
class _Source:
    state: SessionState
    run: Run
    steps: dict[Key, Step]
    diverged_at: float = math.inf
    """The `seq` of the redone run's first result that differs from this source's result."""


@dataclass
class Precedents:
    """Finds precedents for one redone run. The cost per step does not grow with the run."""

    run: Run
    _sources: list[_Source] = field(default_factory=list)
    _keys: dict[int, Key] = field(default_factory=dict)
    _unchecked: list[Step] = field(default_factory=list)
    _lap: int = 0

    def add(self, state: SessionState, run: Run) -> None:
        self._sources.append(_Source(state, run, dict(_keyed(run.steps))))

    def of(self, step: Step) -> list[Precedent]:
        self._catch_up()
        key = self._keys[step.number]
        return [
            Precedent(source.state, source.run, earlier)
            for source in self._sources
            if step.planned_seq < source.diverged_at and not step.again
            if (earlier := source.steps.get(key)) and _can_answer(earlier, step)
        ]

    def of_lap(self) -> dict[str, Step]:
        """The best source's steps since the workflow last started afresh, by key."""
        self._catch_up()
        source = next((each for each in self._sources if each.diverged_at == math.inf), None)
        steps = source.steps.items() if source else ()
        return {key: step for (lap, key), step in steps if lap == self._lap}

    def _catch_up(self) -> None:
        for key, step in _keyed(self.run.steps[len(self._keys) :], self._lap):
            self._keys[step.number], self._lap = key, key[0]
            self._unchecked.append(step)
        steps, self._unchecked = self._unchecked, []
        for step in steps:
            if step.outcome is None or step.unreviewed:
                self._unchecked.append(step)
            elif step.kind != "summary" and not step.successor:
                for source in self._sources:
                    if not is_same_result(step, source.steps.get(self._keys[step.number])):
                        source.diverged_at = min(source.diverged_at, step.ended_seq or 0)


def _can_answer(earlier: Step, step: Step) -> bool:
    if earlier.kind != step.kind or earlier.status in ("cancelled", "running"):
        return False
    if step.kind == "model":
        return earlier.status == "done" and bool(earlier.attempts)
    is_blocked = any(d.blocked is not None for d in (earlier.decisions or {}).values())
    was_never_made = not earlier.attempts and (is_blocked or earlier.status == "failed")
    if earlier.outcome is None or (was_never_made and step.kind not in KINDS_WITHOUT_INTENT):
        return False
    return (earlier.name, digest(earlier.offered)) == (step.name, digest(step.offered))


def in_turn(steps: Iterable[Step], precedents: Precedents) -> list[Step]:
    """The open steps that may continue now.

    Calls that ran one after another keep that order, since one may have changed the next one's
    inputs.
    """
    steps = list(steps)
    known = [(s, found[0].step) for s in steps if not s.gate and (found := precedents.of(s))]
    delayed, first_end = set[int](), math.inf
    for step, earlier in sorted(known, key=lambda pair: pair[1].ended_seq or 0):
        began = earlier.attempts[0].seq if earlier.attempts else earlier.planned_seq
        if step.attempts:
            first_end = min(first_end, earlier.ended_seq or 0)
        else:
            if began > first_end:
                delayed.add(step.number)
            first_end = -1
    return [step for step in steps if step.number not in delayed]


def reuse(
    state: SessionState, step: Step, precedent: Precedent, kept: Json = None
) -> Sequence[e.Event]:
    """The events that give a step its precedent's result, at no cost.

    `kept` is the current hashes, if a person keeps the result although its inputs have changed.
    """
    earlier, number = precedent.step, step.number
    events: list[e.Event] = []
    outcome = earlier.raw or earlier.outcome
    assert outcome is not None
    if earlier.edited is not None or kept is not None:
        events.append(e.GateApproved(step=number, arguments=earlier.edited))
    if earlier.attempts:
        intent = earlier.attempts[-1].intent
        context = state.context_number if step.kind == "model" else 0
        events.append(
            replace(intent, step=number, attempt=1, context=context, reused=earlier.origin)
        )
        events += [e.StepCalled(step=number, child=c, child_run=r) for c, r in earlier.called]
    if earlier.attempts and step.kind != "model":
        inputs = earlier.inputs or e.CallInputsRead(step=number)
        hashes = inputs.hashes if kept is None else kept
        events.append(replace(inputs, step=number, hashes=hashes, effect=has_effect(earlier)))
    if earlier.own_changes and kept is None:
        changes = list(earlier.own_changes)
        events.append(e.InputsChanged(run=step.run or "", step=number, changes=changes))
    if earlier.printed:
        events.append(e.StepPrinted(step=number, text="".join(earlier.printed)))
    if earlier.shown:
        events.append(replace(earlier.shown, step=number))
    events += [replace(change, step=number) for change in earlier.changes]
    ended = replace(outcome, step=number, shared={}, replaced=False, owed=False)
    usage = NOTHING if step.kind == "model" else None
    return [*events, replace(ended, usage=usage, delegated=NOTHING if earlier.children else None)]


def changed_documents(state: SessionState, precedent: Precedent, names: Iterable[str]) -> list[str]:
    """The named documents whose value differs from the value that the earlier call saw."""
    attempts = precedent.step.attempts
    if not attempts:
        return []
    changed = []
    for name in names:
        now, log = state.documents.get(name), precedent.state.documents.get(name)
        if digest(now and now.value) != digest(log and log.as_of(attempts[-1].seq).value):
            changed.append(name)
    return changed
