"""Find the step that a user refers to by a `Step`, a step number or a gate's code."""

import re
from collections.abc import Iterator

from .._core import state as core
from .._core.errors import InvalidInput, NotFound
from .._features.children import ownership
from .._runtime.ledger import Ledger
from .step import Step


def gated(
    ledger: Ledger, state: core.SessionState, step: object
) -> tuple[core.SessionState, core.Step]:
    """Find a step by a `Step` or a gate's code, in this session or in a subagent's session.

    Returns the state of the session that has the step, and the step.
    """
    if isinstance(step, Step):
        below = (home.id for home in _with_subagents(ledger, state, set()))
        if state.id in ledger.catalog.owners(step._session) or step._session in below:
            state = ledger.state_of(step._session)
        return state, find(ledger, state, step)
    code = re.fullmatch(r"(\d{1,9})-[0-9a-f]+", step.strip()) if isinstance(step, str) else None
    if code is None:
        raise InvalidInput(
            f'Pass a Step, or the code that its gate shows, such as "5-a3f9c2", not {step!r}. '
            "A number alone could decide a call that nobody has seen. Nothing was changed."
        )
    number = int(code[1])
    for home in _with_subagents(ledger, state, set()):
        if 1 <= number <= len(home.steps) and home.step(number).code == code[0]:
            return home, home.step(number)
    raise InvalidInput(
        f"No call in {ledger.entry(state.id).name!r} has the code {code[0]!r}. "
        "Nothing was changed. If the prompt was edited, look at the new gate and use its code."
    )


def _with_subagents(
    ledger: Ledger, state: core.SessionState, seen: set[str]
) -> Iterator[core.SessionState]:
    if state.id in seen:
        return
    seen.add(state.id)
    yield state
    for step in reversed(state.steps):
        for child in ownership.children_of(ledger, step):
            yield from _with_subagents(ledger, child.state, seen)


def find(ledger: Ledger, state: core.SessionState, at: object) -> core.Step:
    """Find a step of this session by a `Step` or a step number."""
    name = ledger.entry(state.id).name
    number = at.number if isinstance(at, Step) else at
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise InvalidInput(f"Pass a Step or its number, not {at!r}.")
    number = number.__index__()
    step = state.step(number) if 1 <= number <= len(state.steps) else None
    if isinstance(at, Step) and (step is None or step.id != at.id):
        raise NotFound(
            f"That step {number} belongs to another session, not to {name!r}. "
            "Nothing was changed. Use `step.session`, or a step of this session."
        )
    if step is None:
        raise NotFound(f"{name!r} has no step {number}. Its steps are 1 to {len(state.steps)}.")
    return step
