"""The values that users hand over: what tools return, and what scripts reply."""

import asyncio
import dataclasses
import datetime
import enum
import functools
import json
import math
import sys
import threading
from decimal import Decimal
from pathlib import PurePosixPath

import pandas as pd
import pytest
from pydantic import BaseModel

from durable_agent import InvalidInput, Journal, RunFailed, tool
from durable_agent.testing import ScriptedModel, ToolCall

pytestmark = pytest.mark.slow

TEXT = "nul \x00, emoji 👩‍👩‍👧, \u202bשבת سلم\u202c, \u2028 and \\u0000"


class Colour(enum.Enum):
    RED = "red"


class Order(BaseModel):
    placed: datetime.date


@dataclasses.dataclass
class Login:
    user: str
    password: str = dataclasses.field(repr=False)


class Unprintable:
    def __repr__(self):
        raise SystemExit


class Frame(pd.DataFrame): ...


def holding_itself():
    items = [1]
    items.append(items)
    return items


VALUES = {
    "none": (None, None),
    "a frame": (
        pd.DataFrame({"a": [1, 2], "b": [0.5, None]}),
        [{"a": 1, "b": 0.5}, {"a": 2, "b": "NaN"}],
    ),
    "a labelled frame": (pd.DataFrame({"a": [1]}, index=["x"]), [{"index": "x", "a": 1}]),
    "a long frame of a subclass": (Frame({"a": range(99)}), [{"a": n} for n in range(99)]),
    "a series": (pd.Series({"x": 1}), {"x": 1}),
    "an array": (pd.Series([1, 2]).to_numpy(), [1, 2]),
    "text as bytes": ("é".encode(), "é"),
    "other bytes": (b"\xff\x00", {"bytes": 2, "base64": "/wA="}),
    "a set": ({10, 9, "a"}, [9, 10, "a"]),
    "not numbers": ([math.nan, -math.inf], ["NaN", "-Infinity"]),
    "200 digits": (10**199 + 1, 10**199 + 1),
    "5,000 digits": (10**4999, "1" + "0" * 4999),
    "a list that holds itself": (holding_itself(), [1, "<the enclosing list>"]),
    "one list twice": ([[1]] * 2, [[1], [1]]),
    "odd keys": ({1: "a", "1": "b", (2, 3): "c"}, {"1": "a", "1'": "b", "[2,3]": "c"}),
    "a model": (Order(placed=datetime.date(2020, 1, 2)), {"placed": "2020-01-02"}),
    "a dataclass": (Login("me", "hidden"), {"user": "me"}),
    "small things": ((Colour.RED, Decimal("1.10"), PurePosixPath("a/b")), ["red", "1.10", "a/b"]),
    "half a surrogate pair": ("a\ud83d", "a\ufffd"),
    "a repr that raises": (Unprintable(), "<Unprintable>"),
}


def returning(desk, value):
    @tool(replay="safe")
    def look(item: str):
        desk.effects.append(item)
        return value

    run = desk.agent(look).start("use look 7").wait(10)
    assert (run.steps[2].status, desk.effects) == ("done", ["7"])
    return run


@pytest.mark.parametrize("case", VALUES)
def test_a_value_is_stored_readably_and_the_tool_runs_once(desk, journal, case):
    value, stored = VALUES[case]
    run = returning(desk, value)

    assert run.steps[2].output == stored
    if not hasattr(value, "iloc"):  # the model reads those as tables
        assert (run.output if isinstance(stored, str) else json.loads(run.output)) == stored
    ((in_sql,),) = journal.sql("SELECT output FROM steps WHERE kind = 'tool'")
    assert json.loads(in_sql or "null") == stored


def test_a_lock_is_stored_as_its_repr(desk):
    lock = threading.Lock()
    assert returning(desk, {"lock": lock}).steps[2].output == {"lock": repr(lock)}


def test_a_value_nested_very_deeply_is_stored(desk):
    nested = functools.reduce(lambda inner, _: [inner], range(5000), [])
    assert returning(desk, nested).output.startswith("[[[[")


def test_odd_text_survives_the_wire_and_the_file(desk, server, journal):
    look = tool(lambda item: TEXT, name="look", replay="safe")
    prompt = f"use look 7 {TEXT}"
    desk.agent(look, model="small").run(prompt, session="s")
    journal.close()

    assert [m["content"] for m in server.requests[-1]["messages"]] == [prompt, "", TEXT]
    with Journal(journal.path) as reopened:
        (run,) = reopened.session("s").runs
        assert (run.steps[0].input, run.steps[2].output, run.output) == (prompt, TEXT, TEXT)


def test_a_scripted_reply_can_hold_text_and_calls(desk, server):
    script = [["Looking.", ToolCall("look", {"item": "1"}), ToolCall("send", {"item": "2"})], "ok"]
    run = desk.agent(model=ScriptedModel(script)).run("go")
    assert (run.steps[1].output["text"], run.output) == ("Looking.", "ok")
    assert (sorted(desk.effects), server.count) == (["look 1", "send 2"], 0)


def test_replies_are_chosen_by_position_so_they_survive_reopening(desk, journal):
    desk.agent(model=ScriptedModel(["one", "two"])).run("a", session="s")
    journal.close()
    with Journal(journal.path) as reopened:
        agent = desk.agent(model=ScriptedModel(["one", "two"]), journal=reopened)
        assert agent.run("b", session="s").output == "two"
        assert agent.run("c").output == "one"


def test_a_script_that_runs_out_says_so_and_can_be_extended(desk):
    agent = desk.agent(model=ScriptedModel([]))
    run = agent.start("go")
    with pytest.raises(RunFailed, match="Add to the script"):
        run.wait(10)
    agent.model = ScriptedModel(["more"])
    assert run.resume().output == "more"


def test_a_script_function_is_given_the_messages(desk):
    async def script(messages):
        return repr(messages)

    run = desk.agent(model=ScriptedModel(script), instructions="Be brief.").run("go")
    system, user = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "go"}
    assert run.output == repr([system, user])


async def cancels_itself(messages):
    raise asyncio.CancelledError


async def exits(messages):
    sys.exit()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda messages: 1 / 0, "ZeroDivisionError"),
        (lambda messages: None, "A reply is a string"),
        (lambda messages: next(iter([])), "StopIteration"),
        (cancels_itself, "CancelledError"),
        (exits, "SystemExit"),
    ],
)
def test_a_script_function_that_goes_wrong_fails_the_run(desk, script, message):
    with pytest.raises(RunFailed, match=message):
        desk.agent(model=ScriptedModel(script)).start("go").wait(5)


@pytest.mark.parametrize("script", ["hello", [3], [ToolCall("look", {"item": object()})]])
def test_a_bad_script_is_refused(script):
    with pytest.raises(InvalidInput):
        ScriptedModel(script)
