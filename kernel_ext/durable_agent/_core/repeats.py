"""A call that is made again is a new step. These follow it back to the earlier ones."""

from collections.abc import Iterator

from .state import SessionState, Step


def chain(state: SessionState, step: Step) -> Iterator[Step]:
    """The step, and then those whose place it took."""
    yield step
    while step.again:
        yield (step := state.step(step.again))


def last_tried(state: SessionState, step: Step) -> Step | None:
    """Passes over those that were denied, or that a person gave a result."""
    return next((each for each in chain(state, step) if each.attempts), None)


def idempotency_key(state: SessionState, step: Step) -> str:
    """A call that failed may have had its effect, so the key stays. A fork has keys of its own."""
    if step.kind == "undo" and step.parent:
        return f"{idempotency_key(state, state.step(step.parent))}.undo"
    while step.again:
        earlier = state.step(step.again)
        if earlier.borrowed and earlier.status != "interrupted":
            break
        step = earlier
    return step.origin


def effect_name(state: SessionState, step: Step) -> str:
    """Any other call of a tool may repeat its effect, but only an undo of the very same call."""
    return f"{step.name}:{idempotency_key(state, step)}" if step.kind == "undo" else step.name
