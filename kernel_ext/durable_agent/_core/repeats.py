"""Relates a call to the earlier calls that it repeats. A repeated call is always a new step."""

from collections.abc import Iterator
from typing import NamedTuple

from .data import digest
from .state import Run, SessionState, Step


def chain(state: SessionState, step: Step) -> Iterator[Step]:
    """The step, followed by the steps that it replaced, newest first."""
    yield step
    while step.again:
        yield (step := state.step(step.again))


def last_tried(state: SessionState, step: Step) -> Step | None:
    """The latest step in the chain that was attempted, and not just denied or given a result."""
    return next((each for each in chain(state, step) if each.attempts), None)


def idempotency_key(state: SessionState, step: Step) -> str:
    """The key that lets an external service recognise a repeated call.

    A repeat keeps the key, because the failed call may have had its effect. A fork gets new keys.
    """
    if step.kind == "undo" and step.parent:
        return f"{idempotency_key(state, state.step(step.parent))}.undo"
    while step.again:
        earlier = state.step(step.again)
        if earlier.borrowed and earlier.status != "interrupted":
            break
        step = earlier
    return step.origin


def effect_name(state: SessionState, step: Step) -> str:
    """The name under which a step's effect is indexed.

    Any call of the same tool may repeat an effect. An undo is repeated only by an undo of the same
    call, so its name includes the idempotency key.
    """
    return f"{step.name}:{idempotency_key(state, step)}" if step.kind == "undo" else step.name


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


def call_key(step: Step) -> str:
    return digest([step.name, step.input])
