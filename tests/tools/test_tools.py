import asyncio
import functools
import getpass
import math
import sys
import threading
from typing import Annotated, Literal, TypedDict

import pytest
from pydantic import BaseModel, Field

from durable_agent import Agent, Context, Document, InvalidInput, tool
from durable_agent.testing import ScriptedModel, ToolCall
from support.waiting import until

pytestmark = pytest.mark.quick


def calling(desk, function, **arguments):
    """Starts a run whose model calls one tool, and then answers."""
    script = [ToolCall(function.__name__, arguments), "finished"]
    return desk.agent(function, model=ScriptedModel(script)).start("go")


def called(desk, function, **arguments):
    return calling(desk, function, **arguments).wait(10).steps[2]


def offered(desk, server, function):
    desk.agent(function, model="small").start("hello").wait(10)
    return server.requests[-1]["tools"][0]["function"]


def printed(journal):
    query = """
        SELECT (data ->> 'step')::INT, string_agg(value ->> '$', '' ORDER BY seq)
        FROM events WHERE type = 'step.printed' GROUP BY ALL
    """
    return dict(journal.sql(query))


def plain(item: str): ...
def variadic(*items): ...
def opaque(lock: threading.Event): ...
def unknown(order: "Missing"): ...  # noqa: F821
def unparsable(item: Annotated[str, Field(pattern="(")]): ...
def generator():
    yield


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (plain, {"retries": 2}, "would repeat an unsafe call"),
        (plain, {"replay": "safe", "retries": -1}, "retries is a whole number"),
        (plain, {"replay": "always"}, '"never" or "safe"'),
        (plain, {"timeout": 0}, "above zero"),
        (plain, {"needs_approval": "yes"}, "a bool, or a function"),
        (plain, {"name": "a.b"}, "Pass name="),
        (lambda: None, {}, "Pass name="),
        ("safe", {}, "Options go by name"),
        (generator, {}, "is a generator"),
        (variadic, {}, r"no usable schema.*\*items"),
        (opaque, {}, "no usable schema.*lock: threading.Event"),
        (unknown, {}, "no usable schema.*Missing"),
        (unparsable, {}, "no usable schema.*item"),
    ],
)
def test_a_bad_definition_is_refused(function, options, message):
    with pytest.raises(InvalidInput, match=message):
        tool(function, **options)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="pydantic takes it from 3.12 on")
def test_the_standard_typed_dict_is_refused_with_its_remedy():
    class Line(TypedDict):
        item: str

    def order(line: Line): ...

    with pytest.raises(InvalidInput, match="typing_extensions"):
        tool(order)


def test_two_tools_with_one_name_are_refused():
    with pytest.raises(InvalidInput, match="two tools named 'plain'"):
        Agent("a", model=ScriptedModel([]), tools=[plain, tool(lambda: 1, name="plain")])


def test_a_tool_stays_callable():
    @tool
    def double(x: int) -> int:
        """Twice as much."""
        return 2 * x

    @tool(replay="safe")
    async def halve(x: int) -> float:
        return x / 2

    assert (double(2), asyncio.run(halve(x=3))) == (4, 1.5)
    assert (double.__name__, double.__doc__) == ("double", "Twice as much.")
    assert repr(double) == "<tool double(x): replay='never', needs approval>"


def test_a_method_can_be_a_tool(desk):
    class Shop:
        stock = 3

        @tool(replay="safe")
        def count(self, item: str):
            return f"{self.stock} {item}"

    assert Shop().count("hats") == called(desk, Shop().count, item="hats").output == "3 hats"


def test_the_schema_comes_from_hints_and_the_docstring(desk, server):
    class Case(Document): ...

    @tool(name="find")
    def search(
        query: str,
        case: Case,
        context: "Context",
        order: Annotated[Literal["new", "old"], "Which come first."] = "new",
        most: int = Field(5, gt=0),
    ):
        """Search the orders.

        Args:
            query: Words to look for.
        """

    function = offered(desk, server, search)
    assert (function["name"], function["description"]) == ("find", "Search the orders.")
    assert function["parameters"]["required"] == ["query"]
    assert function["parameters"]["properties"] == {
        "query": {"type": "string", "description": "Words to look for."},
        "order": {
            "type": "string",
            "enum": ["new", "old"],
            "default": "new",
            "description": "Which come first.",
        },
        "most": {"type": "integer", "exclusiveMinimum": 0, "default": 5},
    }


def test_partials_and_callable_objects_are_tools(desk, server):
    def fetch(item: str, token: str): ...

    class Search:
        """Search the orders."""

        def __call__(self, item: str): ...

    bound = offered(desk, server, functools.partial(fetch, token="t"))
    assert (bound["name"], list(bound["parameters"]["properties"])) == ("fetch", ["item"])
    described = offered(desk, server, Search())
    assert (described["name"], described["description"]) == ("Search", "Search the orders.")


def test_arguments_arrive_as_their_types(desk):
    class Line(BaseModel):
        count: int

    @tool(replay="safe")
    def order(number: str, /, line: Line, schema: tuple[int, int], _note: str = "none"):
        return repr([number, line, schema, _note])

    step = called(desk, order, number=1042, line={"count": "2"}, schema=[1, 2])
    assert step.output == "['1042', Line(count=2), (1, 2), 'none']"


def test_defaults_are_the_functions_own(desk):
    seen = [threading.Lock()]

    @tool(replay="safe")
    def note(most: float = math.inf, into: list = seen):
        into.append(most)

    assert called(desk, note).status == "done"
    assert seen[1:] == [math.inf]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (ToolCall("pay"), "item: Field required"),
        (ToolCall("pay", {"item": ["7"]}), "item: Input should be a valid string"),
        (ToolCall("pay", {"item": "7", "twice": True}), "twice: Extra inputs"),
        (ToolCall("steal"), "no tool named 'steal'. The tools are: 'look', 'pay', 'send'"),
    ],
)
def test_a_bad_call_goes_back_to_the_model_without_a_gate(desk, call, told):
    run = desk.agent(model=ScriptedModel([call, "sorry"])).run("go")
    assert (run.output, desk.effects) == ("sorry", [])
    assert (run.steps[2].status, run.steps[2].attempts) == ("failed", 0)
    assert told in run.session.messages[2]["content"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (None, "waiting"),
        ({"needs_approval": False}, "done"),
        ({"replay": "safe"}, "done"),
        ({"replay": "safe", "needs_approval": True}, "waiting"),
        ({"needs_approval": lambda arguments: arguments["item"] > 5}, "waiting"),
        ({"needs_approval": lambda arguments: arguments["item"] > 50}, "done"),
        ({"needs_approval": lambda arguments: asyncio.sleep(0, False)}, "done"),
        ({"replay": "safe", "needs_approval": lambda arguments: arguments["typo"]}, "waiting"),
        ({"replay": "safe", "needs_approval": lambda arguments: sys.exit()}, "waiting"),
    ],
)
def test_the_policy_decides_who_waits_and_one_that_raises_holds(desk, options, status):
    def pay(item: int):
        desk.effects.append(item)

    run = desk.agent(pay if options is None else tool(pay, **options)).run("use pay 7")
    assert (run.status, desk.effects) == (status, [7] if status == "done" else [])
    for step in run.pending:
        run.session.approve(step)
    assert (run.wait(10).status, desk.effects) == ("done", [7])


def test_a_safe_tool_is_retried_under_one_idempotency_key(desk, quick_retries):
    @tool(replay="safe")
    def look(item: str, context: Context):
        desk.effects.append((context.idempotency_key, context.attempt))
        if context.attempt < 3:
            raise EOFError("the download was cut short")

    run = desk.agent(look).run("use look 7\nuse look 7")
    keys, attempts = zip(*desk.effects, strict=True)
    assert attempts == (1, 2, 3, 1, 2, 3)
    assert len(set(keys[:3])) == len(set(keys[3:])) == 1 < len(set(keys))
    assert (run.steps[2].status, run.steps[2].attempts) == ("done", 3)


@pytest.mark.parametrize(
    ("options", "attempts"),
    [({"replay": "safe"}, 4), ({"replay": "safe", "retries": 0}, 1), ({}, 1)],
)
def test_the_last_error_goes_to_the_model(desk, quick_retries, options, attempts):
    @tool(needs_approval=False, **options)
    def look(item: str):
        desk.effects.append(item)
        raise ValueError(f"try {len(desk.effects)}")

    run = desk.agent(look).run("use look 7")
    assert (run.output, len(desk.effects)) == (f"Error: ValueError: try {attempts}", attempts)


def test_an_unsafe_call_that_times_out_is_interrupted(desk):
    @tool(needs_approval=False, timeout=0.1)
    def send(item: str, context: Context):
        print("half sent")
        desk.effects.append(until(lambda: context.cancelled))

    run = desk.agent(send).run("use send 7")
    assert (run.steps[2].status, run.steps[2].attempts) == ("interrupted", 1)
    assert all(words in run.output for words in ("timed out", "may have run", "half sent"))
    assert until(lambda: desk.effects) == [True]


def test_a_safe_coroutine_that_times_out_is_cancelled_and_retried(desk, quick_retries):
    @tool(replay="safe", timeout=0.2)
    async def look(context: Context):
        try:
            await asyncio.sleep(60 if context.attempt == 1 else 0)
        finally:
            desk.effects.append(context.attempt)
        return "found"

    assert (called(desk, look).output, desk.effects) == ("found", [1, 2])


def test_cancel_ends_a_run_whose_tool_hangs(desk):
    @tool(needs_approval=False)
    def send(context: Context):
        desk.effects.append(context)
        desk.hold("send").wait()

    run = calling(desk, send)
    (context,) = until(lambda: desk.effects)
    assert not context.cancelled
    run.cancel()
    assert (run.status, run.steps[2].status) == ("cancelled", "interrupted")
    until(lambda: context.cancelled)


def test_calls_run_side_by_side_and_results_keep_their_order(desk):
    hold = desk.hold("look 1")
    run = desk.agent().start("use look 1 use send 2 use look 3")
    until(lambda: [step.status for step in run.steps[2:]] == ["running", "done", "done"])
    hold.set()
    assert run.wait(10).output == "did look 1 | did send 2 | did look 3"


def test_what_calls_print_is_kept_apart(desk, journal):
    turn = threading.Barrier(3, timeout=10)

    @tool(replay="safe")
    def look(item: str):
        print(item)
        turn.wait()
        print(item.upper(), file=sys.stderr)

    @tool(replay="safe")
    async def peek(item: str):
        await asyncio.to_thread(look, item)

    run = desk.agent(look, peek).start("use look a use peek b")
    until(lambda: turn.n_waiting == 2)
    print("not from a tool")
    turn.wait()
    run.wait(10)
    assert printed(journal) == {3: "a\nA\n", 4: "b\nB\n"}


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("act", "told"),
    [
        (lambda: sys.exit(3), "SystemExit: 3"),
        (lambda: input("Sure? "), "cannot ask for input"),
        (lambda: getpass.getpass(), "cannot ask for input"),
    ],
)
def test_exiting_or_asking_for_input_is_an_error_result(desk, act, told, is_async):
    async def in_a_coroutine():
        act()

    function = in_a_coroutine if is_async else act
    run = desk.agent(
        tool(function, name="act", replay="safe"), model=ScriptedModel([ToolCall("act"), "ok"])
    ).run("go")
    assert (run.output, run.steps[2].status, run.steps[2].attempts) == ("ok", "failed", 1)
    assert told in run.steps[2].error
    assert desk.agent().run("use look 7").output == "did look 7"
