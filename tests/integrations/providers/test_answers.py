"""Replies that hold reasoning, a refusal or nothing, and arguments in the wrong form."""

import json

import pytest
from pydantic import BaseModel

from durable_agent import OpenAIModel, RunFailed, hook, tool
from durable_agent._core.answers import InvalidOutput, json_in
from durable_agent._core.schemas import decoded_arguments
from durable_agent.testing import ToolCall
from support.both_apis import events, thought
from support.server import Stream, delta

DRAFT, FINAL = '{"total": 1}', '{"total": 2}'


class Sum(BaseModel):
    total: int


@pytest.mark.parametrize(
    "text",
    [
        f"<think>Perhaps\n```json\n{DRAFT}\n```\nNo.</think>\n{FINAL}",
        f"<think>{DRAFT}</think>Here it is:\n```json\n{FINAL}\n```\nAsk for more [1].",
        f"Perhaps ```json\n{DRAFT}\n```\n</think>\n\n{FINAL}",
        f"[THINK]{DRAFT}[/THINK]{FINAL}",
        f"<thinking>{DRAFT}</thinking> {FINAL}",
        f"```python\nprint(2)\n```\nSo:\n```\n{FINAL}\n```",
    ],
)
def test_reasoning_and_fences_do_not_hide_the_answer(text):
    assert json_in(text) == FINAL


@pytest.mark.parametrize("value", ["```json\n{}\n```", "<think>a</think>", "x\n</think>\ny"])
def test_tags_and_fences_inside_the_answer_are_its_text(value):
    answer = json.dumps({"note": value})
    assert json_in(answer) == json_in(f"<think>Hm.</think>```json\n{answer}\n```") == answer


def test_two_different_answers_are_not_chosen_between():
    assert isinstance(json_in(f"```json\n{DRAFT}\n```\nor\n```json\n{FINAL}\n```"), InvalidOutput)


def test_draft_in_reasoning_is_not_returned(desk, server):
    server.queue = [f"<think>```json\n{DRAFT}\n```</think>{FINAL}"]
    assert desk.agent(model="small", output_type=Sum).run("Add.").output == Sum(total=2)


def test_refusal_costs_one_call_and_is_quoted(desk, server):
    server.queue = [Stream([delta(refusal="I will "), delta("stop", refusal="not add.")])]
    with pytest.raises(RunFailed, match=r"refused the request: 'I will not add\.'"):
        desk.agent(model="small", output_type=Sum).run("Add.")
    assert server.count == 1


@pytest.mark.parametrize(
    ("api", "empty"),
    [
        ("chat", Stream([delta("stop", reasoning_content="Hm.")])),
        ("chat", "<think>Hm.</think>\n"),
        ("responses", events(thought())),
    ],
)
def test_empty_reply_is_asked_again_and_spoils_no_later_request(desk, provider, api, empty):
    agent = desk.agent(model=OpenAIModel("small", api=api))
    provider.queue = [empty, "Here."]
    assert agent.run("hello", session="chat").output == "Here."

    provider.queue = [empty] * 4
    with pytest.raises(RunFailed, match="gave no answer"):
        agent.run("again", session="chat")
    assert agent.run("once more", session="chat").output == "heard once more"
    history = provider.requests[-1].get("messages") or provider.requests[-1]["input"]
    assert all(message["content"] for message in history if message.get("role") == "assistant")


def test_model_gets_all_that_a_docstring_says(desk, server):
    @tool(replay="safe")
    def balance(account: str) -> int:
        """Look up a balance.

        Args:
            account: The account's number.

        Returns:
            The balance, in cents.

        Note:
            It is a day old.
        """
        return 0

    desk.agent(balance, model="small").run("hello")
    offered = json.dumps(server.requests[0]["tools"])
    for words in ("Look up a balance.", "The account's number.", "in cents", "It is a day old."):
        assert words in offered


def test_list_that_is_sent_as_text_is_decoded_before_the_gate(desk, server):
    @tool
    def add(numbers: list[int], label: str) -> str:
        return f"{label} {sum(numbers)}"

    server.queue = [ToolCall("add", {"numbers": "[1, 2]", "label": "[3]"})]
    run = desk.agent(add, model="small").run("hello")
    assert run.pending[0].input == {"numbers": [1, 2], "label": "[3]"}
    run.session.approve(run.pending[0].code)
    assert run.wait().output == "[3] 3"


@pytest.mark.parametrize(
    ("schema", "sent", "meant"),
    [
        ({"type": "object"}, '{"a": 1}', {"a": 1}),
        ({"anyOf": [{"type": "array"}, {"type": "null"}]}, "null", None),
        ({"anyOf": [{"type": "array"}, {"type": "string"}]}, "[1]", "[1]"),
        ({"type": "array", "items": {"type": "object"}}, ['{"a": 1}'], [{"a": 1}]),
        ({"type": "array"}, "[1,", "[1,"),
        ({}, "[1]", "[1]"),
    ],
)
def test_text_is_decoded_only_where_the_schema_forbids_text(schema, sent, meant):
    parameters = {"type": "object", "properties": {"value": schema}}
    assert decoded_arguments(parameters, {"value": sent}) == {"value": meant}


def test_what_a_hook_adds_is_sent_as_written(desk, server):
    parts = [
        {"type": "text", "text": "hello", "cache_control": {"type": "ephemeral"}},
        {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
        {"type": "image_url", "image_url": {"url": "http://127.0.0.1:1/a.png", "detail": "low"}},
    ]
    written = [
        {"role": "system", "content": parts[:1]},
        {"role": "user", "content": parts, "name": "ann"},
    ]

    @hook("before_model")
    def rewrite(event):
        return written

    run = desk.agent(model="small", hooks=[rewrite]).run("hello")
    assert run.status == "done"
    assert server.requests[0]["messages"] == run.steps[-1].request["messages"] == written
