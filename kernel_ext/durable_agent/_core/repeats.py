"""Follows a repeated call, which is always a new step, back to the steps that it replaced."""

from collections.abc import Iterator

from .state import SessionState, Step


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
