"""Servers that speak Chat Completions with an accent."""

import json

import pytest

from durable_agent import Journal, OpenAIModel, RunFailed, tool
from durable_agent.testing import ScriptedModel, ToolCall
from support.server import Raw, Stream, delta, fragment

pytestmark = pytest.mark.slow

ONE, TWO = '{"x":1}', '{"x":2}'
END = delta("tool_calls")


@pytest.fixture
def agent(desk, quick_retries):
    @tool(replay="safe")
    def f(x: int):
        desk.effects.append(x)
        return x * 10

    @tool(needs_approval=False)
    def ping():
        desk.effects.append("ping")

    return desk.agent(f, ping, model="small")


def sent(server, role):
    return [message for message in server.requests[-1]["messages"] if message["role"] == role]


def together(*chunks):
    return delta(tool_calls=[c["choices"][0]["delta"]["tool_calls"][0] for c in chunks])


def events(text):
    return Raw(200, text, {"Content-Type": "text/event-stream"})


CALLS = {
    "no index": ([fragment("f", id="a"), fragment(None, ONE, id="")], [1]),
    "no id": ([fragment("f", ONE, index=0)], [1]),
    "an index from one": ([fragment("f", id="a", index=1), fragment("", ONE, index=1)], [1]),
    "a new id in each fragment": ([fragment("f", id="a"), fragment(None, ONE, id="b")], [1]),
    "arguments as an object": ([fragment("f", {"x": 1}, id="a")], [1]),
    "the name in pieces": ([fragment("pi", id="a", index=0), fragment("ng", index=0)], ["ping"]),
    "the name in every fragment": (
        [fragment("f", part, id="a", index=0) for part in ("", '{"x"', ":1}", "")],
        [1],
    ),
    "the name again after no arguments": (
        [fragment("ping", part, id="a", index=0) for part in ("{}", "")],
        ["ping"],
    ),
    "the whole call again at the end": ([fragment("f", ONE, id="a", index=0)] * 2, [1]),
    "empty braces before the arguments": (
        [fragment("f", "{}", id="a", index=0), fragment(None, ONE, index=0)],
        [1],
    ),
    "two calls with one index": (
        [fragment("f", ONE, id="a", index=0), fragment("f", TWO, id="b", index=0)],
        [1, 2],
    ),
    "two calls with one index and one id": (
        [fragment(*part, id="a", index=0) for part in [("f", ONE), ("f", ""), (None, TWO)]],
        [1, 2],
    ),
    "two bare calls in one chunk": ([together(fragment("f", ONE), fragment("f", TWO))], [1, 2]),
    "two calls interleaved": (
        [
            *(fragment("f", id=name, index=index) for index, name in enumerate("ab")),
            *(fragment(None, TWO, index=1), fragment(None, ONE, index=0)),
        ],
        [1, 2],
    ),
}


@pytest.mark.parametrize("case", CALLS)
def test_fragments_become_the_calls_that_were_meant(agent, desk, server, case):
    chunks, effects = CALLS[case]
    server.queue = [Stream([*chunks, END])]
    run = agent.run("go")
    assert sorted(desk.effects) == effects
    assert [step.status for step in run.steps if step.kind == "tool"] == ["done"] * len(effects)


def test_a_whole_call_runs_although_the_finish_reason_is_stop(agent, desk, server):
    server.queue = [Stream([fragment("f", ONE, id="a", index=0), delta("stop")])]
    assert (agent.run("go").output, desk.effects) == ("10", [1])


def test_the_same_id_in_every_turn_gives_each_call_its_own_result(agent, desk, server):
    server.queue = [Stream([fragment("f", x, id="a", index=0), END]) for x in (ONE, TWO, ONE)]
    assert (agent.run("go").output, desk.effects) == ("10 | 20 | 10", [1, 2, 1])


@pytest.mark.parametrize("arguments", ["", None, " ", "null"])
def test_no_arguments_are_an_empty_object(agent, desk, server, arguments):
    server.queue = [Stream([fragment("ping", arguments, id="a", index=0), END])]
    agent.run("go")
    assert desk.effects == ["ping"]
    assert sent(server, "assistant")[0]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    ("name", "raw", "finish", "told"),
    [
        ("f", '{"x": "ab', "length", "cut off"),
        ("ping", "", "length", "cut off"),
        ("f", "[1]", "tool_calls", "not a JSON object"),
        ("f", '{"x": NaN}', "tool_calls", "not a JSON object"),
    ],
)
def test_broken_arguments_do_not_run(agent, desk, server, name, raw, finish, told):
    server.queue = [Stream([fragment(name, raw, id="a", index=0), delta(finish)])]
    run = agent.run("go")

    assert desk.effects == []
    assert (run.steps[2].input, run.steps[2].attempts) == (raw, 0)
    assert told in sent(server, "tool")[0]["content"]
    assert sent(server, "assistant")[0]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_a_made_up_name_goes_back_in_a_form_that_servers_take(agent, server):
    server.queue = [ToolCall("tools.f<|x|>")]
    assert "no tool named 'tools.f<|x|>'" in agent.run("go").output
    assert sent(server, "assistant")[0]["tool_calls"][0]["function"]["name"] == "tools_f__x__"


def thinking():
    call = fragment("pay", '{"item":"7"}', id="a", index=0, extra_content={"signature": "s"})
    return Stream([delta(reasoning_content="Let me "), delta(reasoning_content="pay."), call, END])


def assert_thoughts_came_back(server):
    (reply,) = sent(server, "assistant")
    assert reply["reasoning_content"] == "Let me pay."
    assert reply["tool_calls"][0]["extra_content"] == {"signature": "s"}


def test_reasoning_comes_back_after_reopening_and_in_a_fork(desk, server, journal):
    server.queue = [thinking()]
    desk.agent(model="small").run("go", session="s")
    journal.close()

    with Journal(journal.path) as reopened:
        desk.agent(model="small", journal=reopened)
        session = reopened.session("s")
        session.approve(session.steps[2])
        assert session.resume().output == "did pay 7"
        assert_thoughts_came_back(server)

        assert session.fork(3, output="declined").resume().output == "declined"
        assert_thoughts_came_back(server)


def test_reasoning_goes_to_no_other_provider(desk, server):
    server.queue = [thinking()]
    run = desk.agent(model="small").run("go")
    run.session.deny(run.pending[0])
    run.wait(20)

    elsewhere = OpenAIModel("small", base_url=server.url.replace("127.0.0.1", "127.1"))
    run.session.fork(3, agent=desk.agent(model=elsewhere)).resume()
    assert server.count == 3
    assert sent(server, "assistant")[0].keys() == {"role", "content", "tool_calls"}


def test_a_scripted_conversation_can_go_on_with_a_server(desk, server):
    desk.agent(model=ScriptedModel([ToolCall("look", {"item": "7"}), "ok"])).run("go", session="s")
    assert desk.agent(model="small").run("more", session="s").output == "heard more"


UNFINISHED = {
    "text, then nothing": Stream([delta(content="half")], done=False),
    "a call, then nothing": Stream([fragment("f", ONE, id="a", index=0)], done=False),
    "no chunks": Stream([]),
    "an error midway": Stream([delta(content="half"), {"error": {"message": "Overloaded"}}]),
    "an error as the finish reason": Stream([delta("error", content="half")]),
    "an error with status 200": Raw(200, {"error": {"message": "Oops", "code": 502}}),
    "half a chunk": events('data: {"choices": [{"del'),
    "a body cut short": Raw(200, '{"choices": [', {"Content-Length": "99"}),
    "a proxy's page": Raw(502, "<html>Bad Gateway</html>"),
}


@pytest.mark.parametrize("case", UNFINISHED)
def test_an_unfinished_reply_is_not_an_answer(agent, desk, server, case):
    server.queue = [UNFINISHED[case], "whole"]
    run = agent.run("go")
    assert (run.output, run.steps[1].attempts, desk.effects) == ("whole", 2, [])
    assert server.requests[0] == server.requests[1]


HE, LLO = json.dumps(delta(content="he")), json.dumps(delta("stop", content="llo"))
FINISHED = {
    "no [DONE]": Stream([delta("stop", content="hello")], done=False),
    "no finish reason": Stream([delta(content="hello")]),
    "not streamed": Raw(200, {"choices": [{"message": {"content": "hello"}}]}),
    "content in parts": Stream([delta("stop", content=[{"type": "text", "text": "hello"}])]),
    "a refusal": Stream([delta("stop", refusal="hello")]),
    "a second choice": Stream(
        [{"choices": [{"index": 1, "delta": {"content": "x"}}]}, delta("stop", content="hello")]
    ),
    "comments and CRLF": events(f": waiting\r\n\r\ndata:{HE}\r\n\r\ndata: {LLO}\r\n\r\n"),
    "no blank lines": events(f"data: {HE}\ndata: {LLO}\ndata: [DONE]\n"),
    "a chunk over two lines": events(f"data: {{\ndata: {HE[1:]}\n\ndata: {LLO}"),
    "the wrong content type": Raw(200, f": waiting\n\ndata: {HE}\n\ndata: {LLO}\n\n"),
    "numbers that JSON lacks": events(
        f'data: {{"choices":[{{"delta":{{"p":[NaN,-1e999]}}}}]}}\n\ndata: {HE}\n\ndata: {LLO}\n\n'
    ),
    "odd token counts": Stream(
        [
            delta("stop", content="hello"),
            {"usage": {"prompt_tokens": "n/a", "completion_tokens": 1.5}},
        ]
    ),
}


@pytest.mark.parametrize("case", FINISHED)
def test_a_finished_reply_is_paid_for_once(agent, server, case):
    server.queue = [FINISHED[case]]
    assert (agent.start("go").wait(10).output, server.count) == ("hello", 1)


def test_a_stream_left_open_after_done_is_not_waited_for(agent, server, monkeypatch):
    send, hold = server._send, server.hold()
    monkeypatch.setattr(server, "_send", lambda *args: send(*args) or hold.wait())
    assert agent.start("go").wait(10).output == "heard go"


def test_an_emoji_split_between_chunks_is_joined(agent, server):
    server.queue = [Stream([delta(content="\ud83d"), delta("stop", content="\ude00")])]
    assert agent.run("go").output == "😀"


@pytest.mark.parametrize(
    ("response", "quoted"),
    [
        (Raw(200, "<html><title>Sign in</title></html>"), "<title>Sign in"),
        (Raw(200, {"status": "healthy"}), "healthy"),
    ],
)
def test_a_page_in_place_of_a_reply_names_the_address_and_the_page(agent, server, response, quoted):
    server.queue = [response]
    with pytest.raises(RunFailed, match=quoted) as failure:
        agent.run("go")
    assert server.url in str(failure.value)
    assert server.count == 1
