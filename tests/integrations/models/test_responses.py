"""The Responses API, and what passes between it and other providers."""

import os

import openai
import pytest
from PIL import Image
from pydantic import BaseModel

from durable_agent import Agent, InvalidInput, Journal, OpenAIModel, RunFailed, hook, tool
from durable_agent._integrations.models.provenance import is_same_provider
from durable_agent.testing import ToolCall
from support.both_apis import USAGE, called, ending, events, said, text_delta, thought
from support.server import Raw, Stream, delta, error, fragment
from support.waiting import until

KEY = "tok-4f9a1c77e2b04d5e8a36"
LOOK = called("look", {"item": "7"})
RED = Image.new("RGB", (2, 2), "red")


def model(name="small", **options):
    return OpenAIModel(name, api="responses", **options)


def requests_of(run):
    return [step.request for step in run.steps if step.kind == "model"]


def kinds(body):
    return [item.get("role") or item["type"] for item in body["input"]]


def test_calls_and_answer_with_nothing_kept_by_the_server(desk, provider):
    agent = desk.agent(model=model("gpt-5-mini", include=["more"]), instructions="Be brief.")
    run = agent.run("use look a use look b")

    assert run.output == "did look a | did look b"
    assert (run.usage.input_tokens, run.usage.output_tokens, run.usage.cost > 0) == (20, 10, True)
    assert (provider.paths, requests_of(run)) == (["/v1/responses"] * 2, provider.requests)
    last = provider.requests[-1]
    assert (last["instructions"], last["store"]) == ("Be brief.", False)
    assert last["include"] == ["reasoning.encrypted_content", "more"]
    assert (last["tools"][0]["name"], last["tools"][0]["strict"]) == ("look", False)
    assert kinds(last) == [
        "user",
        "reasoning",
        *["function_call"] * 2,
        *["function_call_output"] * 2,
    ]


def test_text_streams_and_the_last_event_ends_the_reply(desk, provider):
    hold = provider.hold()
    whole = ending(output=[said("half and half")])
    never = provider.hold()
    provider.queue = [Stream([text_delta("half"), hold, text_delta(" and half"), whole, never])]
    run = desk.agent(model=model()).start("hello")
    until(lambda: desk.journal.sql("FROM events WHERE type = 'reply.streamed'"))
    assert run.steps[1].status == "running"
    hold.set()
    assert run.wait(20).output == "half and half"


def test_items_come_back_in_order_after_reopening_and_in_a_fork(desk, provider, journal):
    items = [
        thought(1, summary=[{"type": "summary_text", "text": "Pay."}]),
        said("Paying. ", 1, phase="commentary", status="completed"),
        thought(2),
        called("pay", '{"item":"7"}', 2),
        said("Soon.", 3, status="completed"),
    ]
    provider.queue = [events(*items)]
    assert (
        desk.agent(model=model()).run("go", session="s").steps[1].output["text"] == "Paying. Soon."
    )
    journal.close()

    with Journal(journal.path) as reopened:
        desk.agent(model=model(), journal=reopened)
        session = reopened.session("s")
        session.approve(session.steps[2])
        assert session.resume().output == "did pay 7"
        assert session.fork(3, output="declined").resume().output == "declined"
    assert [body["input"][1:-1] for body in provider.requests[1:]] == [items, items]


@pytest.mark.parametrize(
    ("items", "sent"),
    [
        ([thought(encrypted_content=None), LOOK], [("function_call", None)]),
        ([LOOK, thought()], [("function_call", "fc_")]),
        (
            [thought(encrypted_content="", content=[{"text": "Hm."}]), LOOK],
            [("reasoning", "rs_"), ("function_call", "fc_")],
        ),
    ],
)
def test_only_reasoning_that_can_stand_alone_goes_back(desk, provider, items, sent):
    provider.queue = [events(*items)]
    assert desk.agent(model=model()).run("go").output == "did look 7"
    assert [(i["type"], i.get("id")) for i in provider.requests[1]["input"][1:-1]] == sent


@pytest.mark.parametrize("text", ["XXXXXX", "X"])
def test_what_a_hook_took_out_of_a_reply_does_not_go_back(desk, provider, text):
    censor = hook("after_model")(lambda event: event.output | {"text": text})
    provider.queue = [events(thought(), said("secret"), LOOK)]
    run = desk.agent(model=model(), hooks=[censor]).run("go")
    assert ("secret" in str(provider.requests), text in str(provider.requests)) == (False, True)
    assert requests_of(run) == provider.requests


def test_private_fields_stay_with_their_api_when_the_model_changes_mid_run(desk, provider):
    call = fragment("pay", '{"item": "a"}', index=0, id="x" * 90, signature="chat-only")
    provider.queue = [Stream([delta(reasoning_content="chat-only"), call, delta("tool_calls")])]
    agent = desk.agent(model="small")
    run = agent.run("use pay a\nuse pay b\nuse pay c")
    for following in (model(), "small", model()):
        agent.model = following
        run.session.approve(run.pending[0])
        run.session.resume()

    assert (run.output, requests_of(run)) == (
        "did pay a | did pay b | did pay c",
        provider.requests,
    )
    seen = [("chat-only" in str(body), "sealed" in str(body)) for body in provider.requests]
    assert seen == [(False, False), (False, False), (True, False), (False, True)]


def test_failover_to_chat_takes_no_reasoning_along(desk, provider, server):
    failed = ending("failed", error={"code": "insufficient_quota", "message": "No credit"})
    provider.queue = [None, Stream([failed])]
    run = desk.agent(model=[model(), OpenAIModel("other", base_url=server.url)]).run("use look a")
    assert (run.output, "sealed" in str(server.requests)) == ("did look a", False)
    assert requests_of(run) == [provider.requests[0], *server.requests]


@pytest.mark.parametrize(
    ("tag", "same"),
    [
        ("openai-chat@host:1/v1 other", True),
        ("openai-chat@host:2/v1 small", True),
        ("openai-chat@host", True),
        ("openai-chat@host:2/v1 other", False),
        ("openai-chat@host:1/groq small", False),
        ("openai-chat@elsewhere:1/v1 small", False),
        ("openai-responses@host:1/v1 small", False),
        (None, False),
    ],
)
def test_who_counts_as_the_same_provider(tag, same):
    assert is_same_provider(tag, "openai-chat@host:1/v1 small") is same


def test_reasoning_that_the_server_cannot_read_is_left_out(desk, provider, quick_retries):
    provider.queue = [None, error(400, "The encrypted content could not be verified.")]
    run = desk.agent(model=model()).run("use look a")
    assert (run.output, run.steps[3].attempts) == ("did look a", 2)
    assert ["sealed" in str(body) for body in provider.requests] == [False, True, False]
    assert run.steps[3].request == provider.requests[2]
    assert "'id'" not in str(provider.requests[2]["input"])


def test_images_of_prompts_and_results(desk, provider):
    draw = tool(lambda: RED, name="draw", replay="safe")
    provider.queue = [ToolCall("draw"), "Both red."]
    desk.agent(draw, model=model()).run(["Compare.", RED])
    first, *_, last = provider.requests[1]["input"]
    for item in (first, last):
        assert [part["type"] for part in item["content"]] == ["input_text", "input_image"]
        assert item["content"][1]["image_url"].startswith("data:image/png;base64,iVBOR")


def test_typed_answer(provider, journal):
    class Verdict(BaseModel):
        late: bool

    provider.queue = ["maybe", '{"late": true}']
    judge = model(text={"verbosity": "low"})
    run = Agent("judge", model=judge, output_type=Verdict, journal=journal).run("Late?")
    assert run.output == Verdict(late=True)
    text = provider.requests[1]["text"]
    assert (text["verbosity"], text["format"]["schema"]) == ("low", Verdict.model_json_schema())


ADDED = {"type": "response.output_item.added", "item": LOOK}
DONE = {"type": "response.output_item.done", "item": LOOK}
UNFINISHED = {
    "text, then nothing": Stream([text_delta("half")], done=False),
    "text, then [DONE]": Stream([text_delta("half")]),
    "a whole call, then nothing": Stream([ADDED, DONE], done=False),
    "a call that is never finished": Stream([ADDED, ending(output=[])]),
    "failed": Stream([DONE, ending("failed", error={"code": "server_error", "message": "Oops"})]),
    "failed for no reason": Stream([ending("failed", error=None)]),
    "error event": Stream([{"type": "error", "code": "rate_limit_exceeded", "message": "Slow"}]),
    "nested error event": Stream([{"type": "error", "error": {"type": "server_error"}}]),
    "garbled": Stream([ending(output=[{"type": "function_call"}])]),
    "still in progress": Raw(200, {"status": "in_progress", "output": [LOOK]}),
}


@pytest.mark.parametrize("case", UNFINISHED)
def test_unfinished_reply_is_not_acted_on_but_asked_for_again(desk, provider, quick_retries, case):
    provider.queue = [UNFINISHED[case]]
    run = desk.agent(model=model()).run("hello")
    assert (run.output, run.steps[1].attempts, desk.effects) == ("heard hello", 2, [])


@pytest.mark.parametrize(
    "response",
    [
        Raw(200, {"status": "completed", "error": None, "output": [LOOK], "usage": USAGE}),
        events(LOOK, output=[]),
        Stream([ending(output=[LOOK | {"arguments": {"item": "7"}, "call_id": None}])]),
    ],
)
def test_items_are_found_wherever_a_server_puts_them(desk, provider, response):
    provider.queue = [response]
    assert desk.agent(model=model()).run("go").output == "did look 7"


def test_failed_response_says_why_is_billed_and_resumes(desk, provider):
    provider.queue = [
        Stream([ending("failed", error={"code": "invalid_prompt", "message": "No."})])
    ]
    run = desk.agent(model=model()).start("hello")
    with pytest.raises(RunFailed, match=r"answered 400: No\."):
        run.wait(20)
    assert (run.usage.tokens, run.resume().output) == (15, "heard hello")


@pytest.mark.parametrize(
    ("response", "advice"),
    [(Raw(404, "Not Found"), 'leave api="responses" out'), (Raw(200, "<html>"), "OPENAI_BASE_URL")],
)
def test_server_without_the_route_says_what_to_do(desk, provider, response, advice):
    provider.queue = [response]
    with pytest.raises(RunFailed, match=advice):
        desk.agent(model=model()).run("hello")


@pytest.mark.parametrize(
    ("reason", "caveat"),
    [("max_output_tokens", "length"), ("content_filter", "filter"), ("new", "cut off")],
)
def test_incomplete_answer_says_so(desk, provider, reason, caveat):
    details = {"reason": reason}
    provider.queue = [events(said("Half an"), status="incomplete", incomplete_details=details)]
    run = desk.agent(model=model()).run("hello")
    assert (run.output, caveat in run.reason) == ("Half an", True)


@pytest.mark.parametrize("arguments", ['{"item": "a', ""])
def test_call_that_was_cut_off_does_not_run(desk, provider, arguments):
    provider.queue = [events(thought(), called("look", arguments), status="incomplete")]
    run = desk.agent(model=model()).run("go")
    assert ("cut off at the length limit" in run.output, desk.effects) == (True, [])


def test_refusal_is_the_answer(desk, provider):
    item = said("") | {"content": [{"type": "refusal", "refusal": "I will not."}]}
    provider.queue = [Stream([ending(output=[item])])]
    assert desk.agent(model=model()).run("go").output == "I will not."


@pytest.mark.parametrize("kind", [openai.AzureOpenAI, openai.AsyncAzureOpenAI])
@pytest.mark.parametrize(
    ("api", "path"), [("chat", "deployments/small/chat/completions"), ("responses", "responses")]
)
def test_azure(desk, provider, kind, api, path):
    client = kind(azure_endpoint=provider.url.removesuffix("/v1"), api_key=KEY, api_version="1")
    run = desk.agent(model=OpenAIModel("small", api=api, client=client)).run("use look 7")
    assert (run.output, requests_of(run)) == ("did look 7", provider.requests)
    assert provider.paths == [f"/openai/{path}?api-version=1"] * 2
    assert provider.headers[0]["api-key"] == KEY


def test_azure_token_is_sent_and_not_stored(desk, provider, journal):
    token = "eyJ0eXAi.4f9a1c77e2b0.4d5e8a36"
    client = openai.AzureOpenAI(
        azure_endpoint=provider.url.removesuffix("/v1"),
        azure_deployment="mine",
        azure_ad_token_provider=lambda: token,
        api_version="1",
    )
    provider.queue = [error(401, f"{token} has expired")]
    with pytest.raises(RunFailed, match=r"\[redacted\] has expired\n.*client="):
        desk.agent(model=model(client=client)).run("hello")
    assert provider.paths == ["/openai/responses?api-version=1"]
    assert provider.headers[0]["Authorization"] == f"Bearer {token}"
    assert token not in repr(list(journal.sql("FROM events")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"api": "response"}, '"chat" or "responses"'),
        ({"store": True}, "Leave store= out"),
        ({"store": None}, "Leave store= out"),
        ({"extra_body": {"previous_response_id": "r"}}, "Leave previous_response_id= out"),
        ({"instructions": "Be brief."}, "sets instructions="),
        ({"text": "low"}, "text= is a dict"),
        ({"include": "all"}, "list of names"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InvalidInput, match=message):
        OpenAIModel("small", **{"api": "responses"} | options)


def test_chat_fingerprints_are_as_they_were_and_the_api_is_no_part_of_one():
    def fingerprint(**options):
        given = OpenAIModel("small", temperature=0, **options)
        return Agent("a", model=given).__definition__().spec.fingerprint

    assert fingerprint() == fingerprint(api="chat") == "3f2d487d55b3e959611d27c6f464b311"
    assert fingerprint(api="responses") == fingerprint()


@pytest.mark.timeout(600)
def test_real_server(provider, journal):
    """The one at DURABLE_AGENT_TEST_URL, as in `kernel/test_real_model.py`, or else our own."""
    ordered = []

    @tool(replay="safe")
    def order(item: str) -> str:
        """Order an item."""
        ordered.append(item)
        return "ordered"

    provider.queue = [ToolCall("order", {"item": "coffee"}), "The coffee is ordered."]
    key = os.environ.get("DURABLE_AGENT_TEST_KEY")
    real = model(
        os.environ.get("DURABLE_AGENT_TEST_MODEL", "local"),
        base_url=os.environ.get("DURABLE_AGENT_TEST_URL"),
        api_key=key,
        temperature=None if key else 0,
    )
    shop = Agent("shop", model=real, tools=[order], max_turns=4, journal=journal)
    runs = [shop.run(prompt, session="s") for prompt in ("Order some coffee.", "Thank you.")]
    print(*runs[0].session.messages, sep="\n")
    assert "coffee" in ordered[0].lower()
    assert all(run.output.strip() and run.usage.output_tokens for run in runs)
    assert {step.attempts for step in runs[0].session.steps if step.kind == "model"} == {1}
