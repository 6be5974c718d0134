"""Find the step that a user refers to by a `Step`, a step number or a gate's code."""

import re
from collections.abc import Iterator

from .._core.errors import InvalidInput, NotFound
from .._core.state import SessionState, Step
from .client import Client
from .refs import StepRef


def find_gated(client: Client, state: SessionState, step: object) -> tuple[SessionState, Step]:
    """Find a step by a `Step` or a gate's code, in this session or in a subagent's session.

    Returns the state of the session that has the step, and the step.
    """
    if isinstance(step, StepRef):
        below = (home.id for home in _with_subagents(client, state, set()))
        if state.id in client.catalog.owners(step.session) or step.session in below:
            state = client.state_of(step.session)
        return state, find_step(client, state, step)
    code = re.fullmatch(r"(\d{1,9})-[0-9a-f]+", step.strip()) if isinstance(step, str) else None
    if code is None:
        raise InvalidInput(
            f'Pass a Step, or the code that its gate shows, such as "5-a3f9c2", not {step!r}. '
            "A number alone could decide a call that nobody has seen. Nothing was changed."
        )
    number = int(code[1])
    for home in _with_subagents(client, state, set()):
        if 1 <= number <= len(home.steps) and home.step(number).code == code[0]:
            return home, home.step(number)
    raise InvalidInput(
        f"No call in {client.entry(state.id).name!r} has the code {code[0]!r}. "
        "Nothing was changed. If the prompt was edited, look at the new gate and use its code."
    )


def _with_subagents(client: Client, state: SessionState, seen: set[str]) -> Iterator[SessionState]:
    if state.id in seen:
        return
    seen.add(state.id)
    yield state
    for step in reversed(state.steps):
        for child in client.children_of(step):
            yield from _with_subagents(client, child.state, seen)


def find_step(client: Client, state: SessionState, at: object) -> Step:
    """Find a step of this session by a `Step` or a step number."""
    name = client.entry(state.id).name
    number = at.number if isinstance(at, StepRef) else at
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise InvalidInput(f"Pass a Step or its number, not {at!r}.")
    number = number.__index__()
    step = state.step(number) if 1 <= number <= len(state.steps) else None
    if isinstance(at, StepRef) and (step is None or step.id != at.id):
        raise NotFound(
            f"That step {number} belongs to another session, not to {name!r}. "
            "Nothing was changed. Use `step.session`, or a step of this session."
        )
    if step is None:
        raise NotFound(f"{name!r} has no step {number}. Its steps are 1 to {len(state.steps)}.")
    return step
