"""What is special to the generic adapter: agents differ in what they ask, offer and report."""

import asyncio
import json
import sys
from unittest.mock import AsyncMock, Mock

import pytest
from acp import RequestError, schema

from durable_agent import Agent, InvalidInput, NotFound, tool
from durable_agent._integrations.harnesses.acp import client as acp_client
from durable_agent._integrations.harnesses.acp import tools
from durable_agent._integrations.harnesses.acp import usage as acp_usage
from durable_agent.harnesses import ACP
from durable_agent.testing import ToolCall
from support import rigs
from support.server import Raw
from support.waiting import until

rig = rigs.load("acp")


@pytest.fixture
def replies():
    return []


@pytest.fixture
def server(replies):
    with rig.serve(lambda messages: replies.pop(0)) as serving:
        yield serving


@pytest.fixture
def coder(server, tmp_path, journal):
    def make(model=None, env=None, **settings):
        options = rig.prepare(server.url, tmp_path)
        options["env"] |= env or {}
        harness = ACP(**options, cwd=tmp_path, model=model)
        return Agent("coder", harness=harness, journal=journal, **settings)

    return make


def gate(run):
    until(lambda: run.pending or run.status in ("done", "failed"), what="a gate")
    assert run.pending, (run, run.reason)
    return run.pending[0]


def failure(run):
    until(lambda: run.status in ("done", "failed"), what="the end")
    assert run.status == "failed"
    return run.reason


def statuses(run):
    return [step.status for step in run.steps if step.kind == "tool"]


def test_call_made_without_asking_is_recorded(coder, replies, server):
    replies += [rig.command("echo $((6000 + 161))"), "Done."]
    env = {"QUIRKS": "never-asks no-system-prompt"}
    run = coder(model="large", env=env, instructions="Mind the wasps.").run("Count.")
    assert run.output == "Done."
    [step] = [step for step in run.steps if step.kind == "tool"]
    assert step.input["tool"] == "execute"
    assert "6161" in step.output
    assert server.bodies[0]["model"] == "large"
    assert "Mind the wasps." in server.requests[0][0]["content"]


def test_approval_is_never_given_for_always(coder, replies, tmp_path):
    replies += [rig.command("touch effect"), "I could not."]
    run = coder(env={"QUIRKS": "only-always"}).start("Go.")
    run.session.approve(gate(run))
    assert run.wait(60).output == "I could not."
    assert statuses(run) == ["failed"]
    assert not (tmp_path / "effect").exists()


def test_denial_is_explained_and_calls_inside_others_are_gated(coder, replies, server, tmp_path):
    @tool
    def weigh(item: str) -> str:
        """Weigh a thing."""
        return "7341 g"

    inside = ToolCall("delegate", {"command": "touch inner"})
    replies += [
        rig.command("touch burnt"),
        inside,
        ToolCall("plugin:weigh", {"item": "a"}),
        "Done.",
    ]
    run = coder(tools=[weigh], instructions="Mind the wasps.").start("Go.")
    run.session.deny(gate(run), "No fires today.")
    step = gate(run)
    assert server.requests[0][0] == {"role": "system", "content": "Mind the wasps."}
    assert "No fires today." in server.requests[1][-1]["content"]
    assert step.input["input"] == {"command": "touch inner"}
    assert not (tmp_path / "inner").exists()
    run.session.approve(step)
    # Under a name that we do not know, a notebook tool has two gates.
    run.session.approve(gate(run))
    step = gate(run)
    assert step.name == "weigh"
    run.session.approve(step)
    assert run.wait(60).output == "Done."
    assert server.requests[-1][-1]["content"] == "7341 g"
    assert (tmp_path / "inner").exists()
    assert not (tmp_path / "burnt").exists()


@pytest.mark.parametrize(
    ("quirks", "cost"),
    [
        ("", None),
        ("no-call-usage reply-usage", None),
        ("no-call-usage running-total", 0.5),
        ("reply-usage running-total", 0.5),
    ],
)
def test_tokens_are_counted_once_however_they_are_reported(coder, replies, quirks, cost):
    replies += [rig.command("true"), "I did not."]
    run = coder(env={"QUIRKS": quirks}).start("Go.")
    run.session.deny(gate(run), "No.")  # its reason is a second prompt of the same ACP session
    usage = run.wait(60).usage
    assert (usage.input_tokens, usage.output_tokens) == (20, 10)
    assert usage.cost == cost


def test_tokens_of_a_failed_prompt_are_counted(coder, replies):
    replies += [rig.command("true"), Raw(400, {})]
    run = coder(env={"QUIRKS": "never-asks"}).start("Go.")
    failure(run)
    assert run.usage.tokens == 15


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({}, (100, 0)),
        ({"inputTokens": 70}, (70, 30)),
        ({"outputTokens": 30}, (70, 30)),
        ({"inputTokens": 70, "outputTokens": 30, "thoughtTokens": 5}, (70, 30)),
        ({"inputTokens": 70, "outputTokens": 25, "thoughtTokens": 5}, (70, 30)),
        ({"inputTokens": 70, "outputTokens": 30, "cachedReadTokens": 60}, (70, 30)),
        ({"inputTokens": 10, "outputTokens": 30, "cachedReadTokens": 60}, (70, 30)),
    ],
)
def test_total_is_split_into_input_and_output(counts, expected):
    link = Mock()
    meter = acp_usage.Meter(link)
    meter.add_call(schema.Usage.model_validate({"totalTokens": 100, **counts}))
    meter.settle()
    [usage] = link.spend.call_args.args
    assert (usage.input_tokens, usage.output_tokens) == expected


def test_running_total_may_start_again():
    link = Mock()
    meter = acp_usage.Meter(link)
    for tokens in (40, 100, 7):
        total = schema.CumulativeUsage(total_tokens=tokens)
        meter.update_totals(schema.UsageUpdate(used=0, size=99, cumulative_usage=total))
    meter.settle()
    assert link.spend.call_args.args[0].tokens == 107


def test_missing_login_says_how_to_log_in(coder):
    assert "Run `small login`." in failure(coder(env={"MODEL_KEY": ""}).start("Go."))


def test_program_that_is_no_agent_fails_with_its_last_words(journal):
    harness = ACP([sys.executable, "-c", "raise SystemExit('Unknown option.')"])
    reason = failure(Agent("coder", harness=harness, journal=journal).start("Go."))
    assert "ended before it had answered" in reason
    assert "Unknown option." in reason


def test_missing_program_or_extra_is_named(monkeypatch):
    with pytest.raises(NotFound, match="no program 'no-such-agent'"):
        ACP(["no-such-agent"]).check()
    monkeypatch.delitem(sys.modules, "durable_agent._integrations.harnesses.acp.session")
    monkeypatch.setitem(sys.modules, "acp", None)
    with pytest.raises(NotFound, match="extra `acp`"):
        ACP([sys.executable]).check()


@pytest.mark.parametrize("command", ["opencode acp", [], [3], None])
def test_command_must_be_a_list_of_words(command):
    with pytest.raises(InvalidInput, match="command="):
        ACP(command)


def test_arguments_are_not_stored_but_count_as_settings():
    one, other = (ACP(["agent", "--key", key]).settings for key in ("sesame", "barley"))
    assert one != other
    assert "sesame" not in json.dumps(one)


def test_notebook_tools_need_the_secret():
    async def ping(port, secret):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(secret.encode() + b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        try:
            return await reader.readline()
        finally:
            writer.close()

    async def visit():
        async with tools.offer([], None) as relay:
            port, secret = int(relay.args[-1]), relay.env[0].value
            assert await ping(port, "x" * len(secret)) == b""
            assert b'"result"' in await ping(port, secret)

    asyncio.run(visit())


def asking(client, id, **fields):
    once = schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")
    call = schema.ToolCallUpdate(tool_call_id=id, kind="execute", **fields)
    return client.request_permission("one", call, [once])


def test_nothing_is_allowed_once_the_journal_has_failed(tmp_path):
    async def story():
        link = AsyncMock(tools=[], **{"ask.side_effect": [OSError("Disk full."), None]})
        client = acp_client.Client(link, tmp_path, AsyncMock())
        for id in "ab":
            with pytest.raises(RequestError):
                await asking(client, id)
        assert str(client.failure.result()) == "Disk full."

    asyncio.run(story())


def test_command_cannot_pass_for_a_notebook_tool(tmp_path):
    async def story():
        link = AsyncMock(tools=[{"name": "weigh"}], **{"ask.return_value": "No."})
        client = acp_client.Client(link, tmp_path, AsyncMock())
        assert (await asking(client, "a", title="notebook_weigh")).outcome.outcome == "cancelled"

    asyncio.run(story())


def test_command_that_never_ends_makes_way_for_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(acp_client, "_RUNNING_CALL_TIMEOUT", 0.01)

    async def story():
        link = AsyncMock(tools=[], **{"ask.return_value": None})
        client, ended = acp_client.Client(link, tmp_path, AsyncMock()), asyncio.Event()
        await asking(client, "server")

        async def after_the_first(use):
            await ended.wait()

        link.ask.side_effect, link.finished.side_effect = after_the_first, lambda *_: ended.set()
        assert (await asyncio.wait_for(asking(client, "next"), 10)).outcome.option_id == "yes"
        assert "had not ended" in link.finished.call_args.args[1].text

    asyncio.run(story())
