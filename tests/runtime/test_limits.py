"""Sizes past real use, and secrets."""

import pytest
from pydantic import BaseModel, SecretStr

from durable_agent import InvalidInput, RunFailed, tool
from durable_agent._core import limits
from durable_agent.testing import ScriptedModel, ToolCall
from support.server import Stream, delta, fragment

pytestmark = pytest.mark.slow


def result_of(desk, act):
    @tool(needs_approval=False)
    def fetch(item: str):
        desk.effects.append(item)
        return act()

    step = desk.agent(fetch).run("use fetch a").steps[2]
    assert desk.effects == ["a"]
    return step


def test_long_prompt_and_name_are_refused_with_nothing_written(desk):
    with pytest.raises(InvalidInput, match="the limit is 10,000,000"):
        desk.agent().run("x" * (limits.PROMPT + 1))
    with pytest.raises(InvalidInput, match="the limit is 1,000"):
        desk.agent().run("hi", session="x" * 1001)
    assert desk.journal.sql("FROM events") == []


def test_large_result_is_stored_whole_and_shortened_for_the_model(desk):
    text = "start " + "x" * 3_000_000 + " end"
    assert result_of(desk, lambda: text).output == text
    told = desk.requests[-1][-1]["content"]
    assert (told[:5], told[-3:], len(told) < 101_000) == ("start", "end", True)
    assert "2,900,010 characters are left out" in told


def doubling():
    value = [1]
    for _ in range(200):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    "act",
    [doubling, lambda: "y" * 5000, lambda: [object()] * 400, lambda: [10**5000, "x"]],
)
def test_result_past_the_limit_still_gives_the_call_its_outcome(desk, monkeypatch, act):
    monkeypatch.setattr(limits, "RESULT", 4000)
    monkeypatch.setattr(limits, "VALUES", 5000)
    step = result_of(desk, act)
    assert (step.status, "only its start is stored" in step.output) == ("done", True)


def test_huge_error_and_endless_printing_are_cut(desk):
    def act():
        for _ in range(30):
            print("p" * 100_000)
        raise ValueError("e" * 1_000_000)

    assert len(result_of(desk, act).error) < 101_000
    [(stored,)] = desk.journal.sql("SELECT sum(length(concat(data, value))) FROM events")
    assert stored < 1_500_000


@pytest.mark.parametrize(
    "arguments",
    ['{"item":' + "[" * 50_000 + "]" * 50_000 + "}", '{"item":"' + "x" * 200_000 + '"}'],
    ids=["deep", "long"],
)
def test_arguments_past_the_limits_go_back_to_the_model(desk, server, monkeypatch, arguments):
    monkeypatch.setattr(limits, "ARGUMENTS", 150_000)
    server.queue = [Stream([fragment("send", arguments, index=0), delta("tool_calls")]), "Sorry."]
    step = desk.agent(model="test-model").run("go").steps[2]
    assert (step.status, desk.effects) == ("failed", [])
    assert "at most 150,000 characters and 64 levels" in step.error


def test_deep_arguments_are_not_approved(desk):
    run, deep = desk.agent().run("use pay a"), []
    for _ in range(500):
        deep = [deep]
    with pytest.raises(InvalidInput, match="levels deep"):
        run.session.approve(run.pending[0], {"item": deep})


def test_endless_reply_is_given_up(desk, server, monkeypatch):
    monkeypatch.setattr(limits, "REPLY", 20_000)
    server.queue = [Stream([*[delta(content="again ")] * 1000, server.hold()], done=False)]
    run = desk.agent(model="test-model").start("go")
    with pytest.raises(RunFailed, match=r"went past 20,000 bytes.*max_tokens"):
        run.wait()
    assert server.count == 1


def test_secrets_in_results_errors_and_printed_output_are_masked(desk, monkeypatch):
    key = "sk-other-0123456789"
    monkeypatch.setenv("SHOP_API_KEY", key)

    class Login(BaseModel):
        password: SecretStr

    @tool(needs_approval=False)
    def log_in():
        print("using", key)
        return [SecretStr("hunter2"), Login(password="hunter2")]

    @tool(needs_approval=False)
    def connect():
        raise OSError("cannot reach postgresql://shop:" + "hunter" + "2@db/orders")

    model = ScriptedModel([[ToolCall("log_in"), ToolCall("connect")], "Done."])
    run = desk.agent(log_in, connect, model=model).run("go")
    assert "postgresql://shop:[redacted]@db/orders" in run.steps[3].error
    stored = str(list(desk.journal.sql("FROM log")))
    assert ("hunter2" in stored, key in stored) == (False, False)
