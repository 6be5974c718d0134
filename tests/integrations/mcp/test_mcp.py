"""MCP tools from a server on stdio that does whatever a test asks of it."""

import gc
import io
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from durable_agent import Agent, InvalidInput, Journal, MCPTools, tool
from durable_agent._api import host
from durable_agent._features.inputs.input_records import read_values
from durable_agent.testing import ScriptedModel, ToolCall
from support.mcp_servers import caller, calls_of, has_ended, made, offered, pids, plain
from support.paths import TESTS
from support.programs import run_script, start_script
from support.waiting import until

pytestmark = pytest.mark.slow

READ_ONLY = {"name": "read", "annotations": {"readOnlyHint": True}}
IDEMPOTENT = {"name": "put", "annotations": {"idempotentHint": True}}
PAY = {
    "name": "pay",
    "description": "Pay someone.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "amount": {"type": "integer"},
            "currency": {"type": "string", "default": "EUR", "pattern": r"^\p{Lu}+$"},
        },
        "required": ["amount"],
    },
}


@pytest.fixture
def connect():
    opened = []

    def connect(command, **options):
        opened.append(MCPTools(command, **options))
        return opened[-1]

    yield connect
    for each in opened:
        each.close()


def policies(tools):
    found = caller([tools]).__definition__().tools
    return {name: (each.spec.replay, each.needs_approval) for name, each in found.items()}


def test_a_call_waits_for_approval_whatever_the_server_hints(connect, world):
    run = caller([connect(plain(READ_ONLY))], "read").run("go")
    assert (run.status, world.effects) == ("waiting", [])
    run.session.approve(run.pending[0])
    assert calls_of(run.wait())[0].output == "plain did read"
    assert world.effects == ["read"]


@pytest.mark.parametrize(
    ("options", "read", "put", "pay"),
    [
        ({"safe": ["put"]}, ("never", True), ("safe", False), ("never", True)),
        ({"trust_hints": True}, ("safe", False), ("safe", True), ("never", True)),
        ({"needs_approval": False}, ("never", False), ("never", False), ("never", False)),
        ({"needs_approval": {"pay": False}}, ("never", True), ("never", True), ("never", False)),
        (
            {"safe": ["read", "put"], "needs_approval": ["put"]},
            *[("safe", False), ("safe", True), ("never", True)],
        ),
        ({"include": ["pay"], "safe": ["read"]}, None, None, ("never", True)),
    ],
)
def test_options_decide_what_is_safe_and_what_is_gated(connect, options, read, put, pay):
    found = policies(connect(plain(READ_ONLY, IDEMPOTENT, PAY), **options))
    assert [found.get(name) for name in ("read", "put", "pay")] == [read, put, pay]


def test_a_predicate_gets_checked_arguments_and_a_misfit_reaches_no_gate(connect, world):
    seen = []
    tools = connect(plain(PAY), needs_approval=lambda got: seen.append(got) or got["amount"] > 9)
    calls = [{"amount": "a lot"}, {"amount": 1, "currency": "USD"}, {"amount": 10}]
    run = caller([tools], *(("pay", arguments) for arguments in calls)).run("go")
    misfit, small, large = calls_of(run)
    assert [misfit.status, small.status, large.status] == ["failed", "done", "waiting"]
    assert "amount: 'a lot' is not of type 'integer'" in misfit.error
    assert seen[-1] == {"amount": 10, "currency": "EUR"}
    assert world.effects == ["pay"]


def test_a_misspelt_name_is_pointed_out(connect, caplog):
    connect(plain("read"), safe=["raed"])
    assert "has no tool 'raed' now. It has 'read'" in caplog.text


def test_every_page_goes_to_the_model_under_legal_and_stable_names(connect, server):
    names = ["a.b", "a_b", "größe", "x" * 80, "x" * 81]
    tools = connect(plain(*names, page=2), safe=names, use_instructions=True)
    Agent("a", model="test-model", tools=[tools], instructions="Help.").run("hello")
    request = server.requests[-1]
    sent = [each["function"] for each in request["tools"]]
    assert request["messages"][0]["content"] == "Help.\n\nBe brief."
    assert all(each["parameters"] == {"type": "object", "properties": {}} for each in sent)
    legal = [each["name"] for each in sent]
    assert all(len(name) <= 64 and name.isascii() and name.isidentifier() for name in legal)
    assert [step.output for step in made(tools, *legal)] == [f"plain did {n}" for n in names]
    assert connect(plain("a.b")).names == legal[:1]


def test_names_that_collide_get_their_servers_name(connect):
    @tool(replay="safe")
    def find() -> str:
        return "native"

    servers = [
        connect(plain("find", "get", name="My docs"), needs_approval=False),
        connect(plain("get", "only", name="b"), needs_approval=False, name="mail"),
        connect(plain("get", name="c"), needs_approval=False, name="mail"),
    ]
    expected = {
        "find": "native",
        "My_docs_find": "My docs did find",
        "My_docs_get": "My docs did get",
        "mail_get": "b did get",
        "only": "b did only",
        "mail_2_get": "c did get",
    }
    agent = caller([find, servers], *expected)
    assert [*offered(agent)] == [*expected]
    assert {step.name: step.output for step in calls_of(agent.run("go"))} == expected


def test_the_next_turn_has_the_list_that_a_call_changed(connect, world):
    tools = connect(plain("swap", "old"), needs_approval=False)
    agent = caller([tools], ("swap", {"tools": ["new"]}), "new", "old")
    _, new, old = calls_of(agent.run("go"))
    assert (new.status, old.status, [*offered(agent)]) == ("done", "failed", ["new"])
    assert "no longer offers old" in old.error
    assert world.effects == ["swap", "new"]


def test_an_approval_stays_with_its_server_when_another_takes_the_name(connect):
    first = connect(plain("swap", name="first"), safe=["swap"])
    run = caller([first, connect(plain("pay", name="second"))], "pay", name="payer").run("go")
    made(first, ("swap", {"tools": ["pay"]}))
    run.session.approve(run.pending[0])
    assert calls_of(run.wait())[0].output == "second did pay"


def test_a_server_killed_in_mid_call_gives_interrupted_and_is_started_again(connect, world):
    world.hold("pay")
    tools = connect(plain("pay", "look"), needs_approval=False)
    pay = ("pay", {"progress": "card charged"})
    run = caller([tools], pay, "look", pay).start("go")
    world.reached("pay")
    os.kill(pids()[0], signal.SIGKILL)
    until(lambda: run.pending)
    assert [step.status for step in calls_of(run)] == ["interrupted", "done", "waiting"]
    told = next(m["content"] for m in run.session.messages if m["role"] == "tool")
    assert "may have run" in told
    assert "1/2 card charged" in told
    assert world.effects == ["pay", "look"]
    assert len(pids()) == 2


def test_a_safe_call_is_sent_again_with_the_same_key(connect, world, quick_retries):
    world.hold("key")
    run = caller([connect(plain("key"), safe=["key"])], "key").start("go")
    world.reached("key")
    os.kill(pids()[0], signal.SIGKILL)
    world.release("key")
    (step,) = calls_of(run.wait())
    assert (step.status, step.attempts, step.output) == ("done", 2, step.id)


def test_a_server_that_died_while_idle_costs_no_call(connect, world, monkeypatch):
    tools = connect(plain("pay"), needs_approval=False)

    def kill():
        os.kill(pids()[-1], signal.SIGKILL)
        until(lambda: tools._toolset._server._links[-1].retired)

    kill()
    assert made(tools, "pay")[0].status == "done"
    monkeypatch.setattr("durable_agent._integrations.mcp.server.RECONNECT_TIMEOUT", 0)
    Path("down").touch()
    kill()
    (step,) = made(tools, "pay")
    assert step.status == "failed"
    assert "was not sent" in step.error
    assert "cannot log in" in step.error
    assert world.effects == ["pay"]


def test_a_call_that_times_out_is_interrupted_and_cancelled(connect, world):
    world.hold("pay")
    (step,) = made(connect(plain("pay"), needs_approval=False, timeout=0.5), "pay")
    assert step.status == "interrupted"
    world.reached("cancelled")
    assert world.effects == ["pay", "cancelled"]


def test_each_kind_of_answer(connect):
    def text(words):
        return {"type": "text", "text": words}

    def result(*content, **more):
        return ("say", {"answer": {"result": {"content": content, **more}}})

    steps = made(
        connect(plain("say", "fail"), needs_approval=False, safe=["fail"]),
        result(text("Found 2."), structuredContent={"ids": [7, 8]}),
        result(structuredContent={"ids": []}),
        result({"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}, text("a\ufffd")),
        result({"type": "resource", "resource": {"uri": "file:///a", "text": "Hi"}}),
        "fail",
        ("say", {"answer": {"error": {"code": -32602, "message": "No such day"}}}),
        ("say", {"answer": {"result": {"content": "not a list"}}}),
    )
    summary, bare, audio, resource, failed, refused, garbled = steps
    told = [m["content"] for m in summary.session.messages if m["role"] == "tool"]
    assert (summary.output, told[0]) == ({"ids": [7, 8]}, 'Found 2.\n\n{"ids":[7,8]}')
    assert bare.output == {"ids": []}
    assert audio.output.startswith("[3 bytes of audio/wav are left out")
    assert resource.output == "[file:///a]\nHi"
    assert (failed.status, failed.attempts) == ("failed", 1)
    assert "plain did fail" in failed.error
    assert refused.status == "failed"
    assert "No such day" in refused.error
    assert garbled.status == "interrupted"


def test_env_reaches_the_server_and_nothing_else(connect, monkeypatch):
    monkeypatch.setenv("OURS", "not passed on")
    env = {"PIN_TOKEN": "hunter", "PLAIN": 'long "odd" value', "MODE": "production"}
    tools = connect(plain("say", "fail"), env=env, needs_approval=False)
    calls = [("say", {"variable": name}) for name in [*env, "OURS"]]
    steps = made(tools, *calls, ("fail", {"variable": "PLAIN"}))
    shown = ["[redacted]", "[redacted]", "production", "None"]
    assert [step.output for step in steps[:4]] == [f"It is {value}" for value in shown]
    everything = repr(
        [Journal("durable_agent.duckdb").sql("FROM events")[:], tools, caller([tools])]
    )
    assert "It is" in everything
    assert "hunter" not in everything
    assert "odd" not in everything


def test_a_server_that_cannot_start_shows_its_stderr_and_is_tried_again(
    connect, monkeypatch, caplog
):
    monkeypatch.setattr(sys, "stderr", io.StringIO())  # as in a kernel, it has no descriptor
    Path("down").touch()
    tools = connect(plain("look"), env={"LOGIN": "swordfish"}, safe=["look"], name="bank")
    agent = caller([tools], "look")
    with pytest.raises(InvalidInput, match=r"(?s)'bank' is not .*cannot log in with \[redacted\]"):
        agent.run("go")
    assert "cannot log in" in caplog.text
    assert repr(tools) == "<MCPTools bank: not connected>"
    Path("down").unlink()
    assert agent.run("go").status == "done"


def test_a_server_that_never_answers_is_given_up_and_ended(connect):
    mute = (
        "import os, sys; print(os.getpid(), file=open('pids', 'a'), flush=True); sys.stdin.read()"
    )
    tools = connect([sys.executable, "-ISc", mute], connect_timeout=0.5)
    with pytest.raises(InvalidInput, match=r"did not answer within 0\.5 s"):
        caller([tools]).__definition__()
    until(lambda: has_ended(pids()[0]))


def test_a_server_ends_when_it_is_closed_or_nothing_can_call_it():
    with MCPTools(plain("look"), safe=["look"]) as tools:
        assert not has_ended(pids()[0])
    assert has_ended(pids()[0])
    assert made(tools, "look")[0].status == "done"
    tools.close()
    MCPTools(plain("look"))
    gc.collect()
    until(lambda: has_ended(pids()[2]))


def test_running_a_cell_again_restarts_its_server_once_its_calls_end(
    connect, world, monkeypatch, caplog
):
    monkeypatch.setattr(host.current(), "interactive", True)
    world.hold("pay")
    old = connect(plain("pay"), needs_approval=False)
    connect(plain("pay"), include=[])
    assert len(pids()) == 1
    run = caller([old], "pay", "pay").start("go")
    world.reached("pay")
    monkeypatch.setattr(host.current(), "execution", 1)
    connect(plain("pay"))
    world.release("pay")
    assert [step.status for step in calls_of(run.wait())] == ["done", "done"]
    until(lambda: has_ended(pids()[0]))
    assert len(pids()) == 2
    Path("down").touch()
    monkeypatch.setattr(host.current(), "execution", 2)
    connect(plain("pay"))
    assert "cannot log in" in caplog.text


def test_calls_of_one_reply_run_side_by_side(connect, world):
    world.hold("slow")
    tools = connect(plain("slow", "quick"), needs_approval=False)
    model = ScriptedModel([[ToolCall("slow"), ToolCall("quick")], "done"])
    run = Agent("a", model=model, tools=[tools]).start("go")
    until(lambda: [step.status for step in calls_of(run)] == ["running", "done"])
    world.release("slow")
    assert [step.output for step in calls_of(run.wait())] == ["plain did slow", "plain did quick"]


def test_after_a_kill_the_server_is_gone_and_the_run_waits_for_a_new_one(world):
    define = f"""
        import sys
        sys.path.append({str(TESTS)!r})
        from support.mcp_servers import caller, calls_of, plain
        from durable_agent import MCPTools
        tools = MCPTools(plain("pay", "look", stubborn=True), needs_approval=False)
        agent = caller([tools], "pay", "look")
        """
    world.hold("pay")
    with start_script(define + "agent.run('go', session='s')") as first:
        world.reached("pay")
        first.kill()
    until(lambda: has_ended(pids()[0]), timeout=10)

    Path("down").touch()
    resume = """run = Journal("durable_agent.duckdb").session("s").resume()
        print(run.status, run.reason.splitlines()[0])
        Path("down").unlink()
        print(*[step.status for step in calls_of(run.wait())])
    """
    waiting, ended = run_script(define + resume)
    assert waiting.startswith("waiting The MCP server")
    assert ended == "interrupted done"
    assert world.effects == ["pay", "look"]
    until(lambda: has_ended(pids()[1]), timeout=10)


def test_another_server_under_the_same_name_is_a_change_but_a_new_key_is_not(connect):
    def inputs(*words, key):
        tools = connect([*plain("pay"), *words, "--api-key", key], env={"TOKEN": key})
        return {
            name: each.hashes
            for name, each in read_values(caller([tools]).__definition__()).items()
        }

    before = inputs("staging", key="first")
    assert inputs("staging", key="second") == before
    assert inputs("live", key="first") != before


def test_the_servers_of_a_file_are_started_with_options_of_their_own(tmp_path):
    def entry(name, **more):
        program, *arguments = plain("get", name=name)
        return {"command": program, "args": arguments, **more}

    listed = {"docs": entry("a"), "mail": entry("b"), "off": entry("c", disabled=True)}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": listed}))
    with pytest.raises(InvalidInput, match="Give safe by server"):
        MCPTools.from_config("mcp.json", safe=["get"])
    docs, mail = servers = MCPTools.from_config("mcp.json", safe={"docs": ["get"]})
    with docs, mail:
        assert policies(servers) == {"docs_get": ("safe", False), "mail_get": ("never", True)}
