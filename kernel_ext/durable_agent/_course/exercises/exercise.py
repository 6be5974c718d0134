"""`Exercise`: a check and its hints. The `@exercise` decorator registers one."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..._core.data import shorten
from ..._core.errors import InvalidInput
from ..._tools.values import explain
from ..bench import Wrong, bench, expect
from ..world import World

Check = Callable[..., None]


@dataclass(frozen=True)
class Exercise:
    check: Check
    """Takes a `Bench` and the student's answer, and raises `Wrong` if the answer is wrong."""
    hints: Sequence[str]

    def problem_with(self, answer: Sequence[object], world: World) -> str | None:
        wanted = [*inspect.signature(self.check).parameters][1:]
        if len(answer) != len(wanted):
            raise InvalidInput(
                f"After the exercise's number, this check takes: {', '.join(wanted)}."
            )
        if any(part is ... for part in answer):
            return "Put your answer in place of the three dots."
        try:
            with bench(world) as here:
                self.check(here, *answer)
        except Wrong as wrong:
            return str(wrong)
        except (Exception, SystemExit) as error:
            return f"Trying it raised {shorten(explain(error), 400).rstrip('.')}."
        return None


EXERCISES: dict[str, Exercise] = {}


def exercise(name: str, *hints: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        EXERCISES[name] = Exercise(check, hints)
        return check

    return register


def expect_equal(found: object, wanted: object, when: str) -> None:
    given, right = shorten(repr(found), 200), shorten(repr(wanted), 200)
    expect(found == wanted, f"{when}, it gave {given}. The answer is {right}.")
