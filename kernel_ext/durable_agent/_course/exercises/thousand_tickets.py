"""The checks and hints for lesson 8: checkpoints in a large batch."""

import contextlib
from typing import Any

from ..bench import Bench, expect
from .exercise import exercise, expect_equal


class _Killed(BaseException):
    pass


@exercise(
    "8.1",
    "With no checkpoint, all that was done is lost. With one a ticket, only the ticket in hand.",
    "`%` gives the turns that were done in the ticket in hand. With one a turn, none is lost.",
)
def _(bench: Bench, turns_lost: Any) -> None:
    for done, each in [(1502, 3), (60, 20), (79, 20)]:
        for every, wanted in [("never", done), ("ticket", done % each), ("turn", 0)]:
            when = f"After {done} turns, at {each} a ticket, with {every!r}"
            expect_equal(turns_lost(done, each, every), wanted, when)


@exercise(
    "8.2",
    "Skip a ticket that is in `saved`, and store each answer as soon as you have it.",
    "Use the ticket's text as the key. Tomorrow's list may be in another order.",
)
def _(bench: Bench, answer_all: Any) -> None:
    handled: list[str] = []
    saved: dict[object, object] = {}

    def handle(ticket: str) -> str:
        handled.append(ticket)
        if handled == ["a", "b", "c"]:
            raise _Killed
        return ticket.upper()

    with contextlib.suppress(_Killed):
        answer_all(["a", "b", "c", "d"], handle, saved)
    found = answer_all(["d", "c", "b", "a"], handle, saved)
    expect_equal(found, ["D", "C", "B", "A"], "After a crash, with the tickets in another order")
    again = [ticket for ticket in "ab" if handled.count(ticket) > 1]
    expect(not again, f"After a crash, it paid again for the finished tickets {again}.")


@exercise(
    "8.3",
    "A try succeeds only if every one of its turns survives. What is the chance of that?",
    "The chance is `(1 - risk) ** turns`, and the mean number of tries is one over the chance.",
)
def _(bench: Bench, tries_needed: Any) -> None:
    for turns, risk in [(1, 0.5), (3000, 0.0), (3000, 0.001), (20, 0.01)]:
        found = tries_needed(turns, risk)
        found = round(found, 2) if isinstance(found, float) else found
        expect_equal(
            found, round((1 - risk) ** -turns, 2), f"For {turns} turns at a risk of {risk}"
        )
