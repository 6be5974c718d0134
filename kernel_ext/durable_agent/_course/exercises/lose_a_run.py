"""The checks and hints for lesson 1: resuming an agent loop from its messages."""

import copy
from typing import Any

from ..bench import Bench, expect
from .exercise import exercise, expect_equal

PROMPT = {"role": "user", "content": "Look up order 7, charge it, and email the customer."}


def _asks(*names: str, first: int = 0) -> dict[str, Any]:
    functions = [{"name": name, "arguments": '{"order": "7"}'} for name in names]
    calls = [
        {"id": f"c{n}", "type": "function", "function": f} for n, f in enumerate(functions, first)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _result(number: int) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": f"c{number}", "content": "ok"}


@exercise(
    "1.1",
    'Collect the `tool_call_id` of every message whose role is "tool".',
    'Then keep each call in each `message.get("tool_calls", [])` whose id is not among those.',
)
def _(bench: Bench, unanswered: Any) -> None:
    one, two = _asks("charge"), _asks("charge", "email")
    cases: list[tuple[str, list[Any], list[Any]]] = [
        ("For a prompt alone", [PROMPT], []),
        ("For a reply with one call", [PROMPT, one], one["tool_calls"]),
        ("For a call that has its result", [PROMPT, one, _result(0)], []),
        ("For two calls with one result", [PROMPT, two, _result(0)], two["tool_calls"][1:]),
    ]
    for when, messages, wanted in cases:
        expect_equal(unanswered(copy.deepcopy(messages)), wanted, when)


@exercise(
    "1.2",
    "Start each lap by running the calls that `unanswered(messages)` gives.",
    "If the last message is a reply with no calls, it is the answer. Otherwise, ask the model.",
)
def _(bench: Bench, resume: Any) -> None:
    world, looked = bench.world, [PROMPT, _asks("look_up"), _result(0)]
    answered = [*looked, {"role": "assistant", "content": "All done."}]
    for when, messages, calls, charges in [
        ("From the prompt alone", [PROMPT], 4, 1),
        ("From a reply whose call has no result", [*looked, _asks("charge", first=1)], 2, 1),
        ("From after the charge", [*looked, _asks("charge", first=1), _result(1)], 2, 0),
        ("From a transcript that has its answer", answered, 0, 0),
    ]:
        world.__book__.clear()
        answer = resume(copy.deepcopy(messages), bench.meter.ask, [*bench.tools().values()])
        expect(isinstance(answer, str), f"{when}, it gave {answer!r}, and not the answer's text.")
        made, charged = world.bill().calls, len(world.bank.charges())
        expect(made == calls, f"{when}, it made {made} model calls, and needs {calls}.")
        expect(charged == charges, f"{when}, it made {charged} charges, and not {charges}.")


@exercise(
    "1.3",
    "Starting again pays for every call once more, so what is wasted is what had been spent.",
    "That is the sum of the first `finished` entries, over the sum of them all.",
)
def _(bench: Bench, wasted: Any) -> None:
    for tokens, finished in [([10, 20, 30, 40], 0), ([10, 20, 30, 40], 2), ([5, 15, 80], 3)]:
        found, wanted = wasted(tokens, finished), sum(tokens[:finished]) / sum(tokens)
        found = round(found, 3) if isinstance(found, float) else found
        expect_equal(found, round(wanted, 3), f"For {tokens} with {finished} finished")
