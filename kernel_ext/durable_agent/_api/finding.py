"""The step that a user means, by its handle, its number or its gate's code."""

import re
from collections.abc import Iterator

from .._core import state
from .._core.errors import InvalidInput, NotFound
from .._features.children import ownership
from .._runtime.ledger import Ledger
from .step import Step


def gated(ledger: Ledger, line: state.Line, step: object) -> tuple[state.Line, state.Step]:
    """It may be a subagent's."""
    if isinstance(step, Step):
        below = (home.id for home in _with_subagents(ledger, line, set()))
        if line.id in ledger.catalog.owners(step._session) or step._session in below:
            line = ledger.line(step._session)
        return line, find(ledger, line, step)
    code = re.fullmatch(r"(\d{1,9})-[0-9a-f]+", step.strip()) if isinstance(step, str) else None
    if code is None:
        raise InvalidInput(
            f'Pass a Step, or the code that its gate shows, such as "5-a3f9c2", not {step!r}. '
            "A number alone could decide a call that nobody has seen. Nothing was changed."
        )
    number = int(code[1])
    for home in _with_subagents(ledger, line, set()):
        if 1 <= number <= len(home.steps) and home.step(number).code == code[0]:
            return home, home.step(number)
    raise InvalidInput(
        f"No call in {ledger.entry(line.id).name!r} has the code {code[0]!r}. "
        "Nothing was changed. If the prompt was edited, look at the new gate and use its code."
    )


def _with_subagents(ledger: Ledger, line: state.Line, seen: set[str]) -> Iterator[state.Line]:
    if line.id in seen:
        return
    seen.add(line.id)
    yield line
    for step in reversed(line.steps):
        for child in ownership.children_of(ledger, step):
            yield from _with_subagents(ledger, child.line, seen)


def find(ledger: Ledger, line: state.Line, at: object) -> state.Step:
    name = ledger.entry(line.id).name
    number = at.number if isinstance(at, Step) else at
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise InvalidInput(f"Pass a Step or its number, not {at!r}.")
    number = number.__index__()
    step = line.step(number) if 1 <= number <= len(line.steps) else None
    if isinstance(at, Step) and (step is None or step.id != at.id):
        raise NotFound(
            f"That step {number} belongs to another session, not to {name!r}. "
            "Nothing was changed. Use `step.session`, or a step of this session."
        )
    if step is None:
        raise NotFound(f"{name!r} has no step {number}. Its steps are 1 to {len(line.steps)}.")
    return step
