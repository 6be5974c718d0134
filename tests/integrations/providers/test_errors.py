"""What each provider's errors are taken to mean, and what a run then does."""

import json

import pytest
from PIL import Image

from durable_agent import OpenAIModel, RunFailed, tool
from durable_agent._core.settings import ModelSpec
from durable_agent._integrations.models.http_errors import Cause, ServerError
from durable_agent._integrations.models.providers import Feature
from support.server import Raw, error

MODEL = ModelSpec(provider="openai", name="small-vision", address="http://127.0.0.1:1/v1")

ERRORS = [
    (400, "context_length_exceeded", "Anything.", Cause.TOO_LONG),
    (400, None, "Input exceeds the max input token limit", Cause.TOO_LONG),
    (400, None, "prompt is too long: 210000 tokens > 200000 maximum", Cause.TOO_LONG),
    (400, None, "The input token count (1200000) exceeds the maximum", Cause.TOO_LONG),
    (400, None, "This model's maximum context length is 65536 tokens.", Cause.TOO_LONG),
    (400, None, "Please reduce the length of the messages or completion.", Cause.TOO_LONG),
    (413, "rate_limit_exceeded", "Limit 6000, Requested 9000", Cause.TOO_LONG),
    (429, "rate_limit_exceeded", "Request too large. The tokens must be reduced", Cause.TOO_LONG),
    (429, "rate_limit_exceeded", "Rate limit reached on tokens per min", Cause.RATE_LIMIT),
    (429, None, "This request would exceed your limit of input tokens", Cause.RATE_LIMIT),
    (429, "insufficient_quota", "Anything.", Cause.NO_CREDIT),
    (400, None, "Your credit balance is too low to access the API.", Cause.NO_CREDIT),
    (402, None, "Insufficient Balance", Cause.NO_CREDIT),
    (400, "tool_use_failed", "The prompt is too long, the model wrote.", Cause.BAD_GENERATION),
    (400, "json_validate_failed", "Failed to generate JSON.", Cause.BAD_GENERATION),
    (400, None, "API key not valid. Please pass a valid API key.", Cause.BAD_KEY),
    (401, None, "No.", Cause.BAD_KEY),
    (404, "model_not_found", "Anything.", Cause.NO_MODEL),
    (400, "model_decommissioned", "Anything.", Cause.NO_MODEL),
    (404, None, "model 'small-vision' not found", Cause.NO_MODEL),
    (400, None, "Model Not Exist", Cause.NO_MODEL),
    (400, "content_filter", "Anything.", Cause.FILTERED),
    (400, None, "Invalid 'tools': array too long. Expected maximum 128", Cause.TOO_MANY_TOOLS),
    (503, None, "Service is being provisioned", Cause.SERVER_FAULT),
    (503, None, "Images are not supported while we restart", Cause.SERVER_FAULT),
    (529, "overloaded_error", "Overloaded", Cause.SERVER_FAULT),
    (400, None, "Unknown revision", Cause.BAD_REQUEST),
    (400, None, "The model small-vision is not enabled for you", Cause.BAD_REQUEST),
    (400, None, "Unsupported image format", Cause.BAD_REQUEST),
    (400, None, "This model does not support image input.", Feature.IMAGES),
    (500, None, "image input is not supported - hint: provide the mmproj", Feature.IMAGES),
    (400, None, "Function tools are not supported here. Use /v1/responses.", Feature.CHAT),
    (400, None, "Invalid 'messages[1].tool_calls[0].id': string too long.", Feature.FREE_FORM_IDS),
    (500, None, "Conversation roles must alternate user/assistant", Feature.USER_OUT_OF_TURN),
    (400, None, "System role not supported", Feature.SYSTEM_ROLE),
    (400, None, "This response_format type is unavailable now", Feature.JSON_SCHEMA),
]


@pytest.mark.parametrize(("status", "code", "message", "meaning"), ERRORS)
def test_meaning_of_an_error(status, code, message, meaning):
    body = json.dumps({"error": {"code": code, "message": message}})
    removable = set(Feature) - {Feature.RESPONSES}
    assert ServerError(status, body, {}).meaning(MODEL, removable) is meaning


def test_error_that_a_gateway_has_wrapped_is_read():
    inner = json.dumps({"error": {"code": "context_length_exceeded", "message": "No."}})
    body = json.dumps({"error": {"message": "Provider error", "metadata": {"raw": inner}}})
    assert ServerError(400, body, {}).meaning(MODEL, ()) is Cause.TOO_LONG


@pytest.mark.parametrize(
    "refusal",
    [
        error(429, "Request too large for small. The input or output tokens must be reduced."),
        error(400, "Input exceeds the max input token limit"),
    ],
)
def test_overflow_leads_to_a_summary(desk, server, refusal):
    agent = desk.agent(model="small")
    for number in range(4):
        agent.run(f"{number} " + "word " * 400, session="chat")
    server.queue = [refusal, "The story so far."]

    run = agent.run("And now?", session="chat")
    assert run.output == "heard And now?"
    # A background summary may be sent beside it, so it need not be the server's last request.
    assert "The story so far." in json.dumps(run.steps[1].request)


def test_low_credit_goes_to_the_next_model(desk, server):
    server.queue = [error(400, "Your credit balance is too low to access the API.")]
    assert desk.agent(model=["first", "second"]).run("hello").output == "heard hello"
    assert [body["model"] for body in server.requests] == ["first", "second"]


def test_call_that_the_server_could_not_parse_is_retried(desk, server, quick_retries):
    server.queue = [error(400, "Failed to call a function.", code="tool_use_failed")]
    assert desk.agent(model="small").run("use look a").output == "did look a"


def test_outage_does_not_drop_images(desk, server, quick_retries):
    server.queue = [error(503, "Service is being provisioned")]
    desk.agent(model="small").run(["hello", Image.new("RGB", (2, 2))])
    assert server.requests[1] == server.requests[0]
    assert "data:image/png" in json.dumps(server.requests[1])


def test_unknown_model_lists_the_servers_models_closest_first(desk, server):
    server.queue = [error(404, "The model does not exist.", code="model_not_found")]
    server.pages["/v1/models"] = Raw(200, {"data": [{"id": "embedder"}, {"id": "small-2"}]})
    with pytest.raises(RunFailed, match=r"offers: small-2, embedder\. Set model="):
        desk.agent(model="small-1").run("hello")


def many_tools(count):
    def act() -> str:
        return "done"

    return [tool(name=f"act_{number}", replay="safe")(act) for number in range(count)]


def test_too_many_tools_are_refused_before_sending(desk, server, known_as):
    known_as("Groq", server)
    with pytest.raises(RunFailed, match=r"150 tools, and Groq takes 128.*LazyTools"):
        desk.agent(*many_tools(150), model="small").run("hello")
    assert server.count == 0
    assert desk.agent(*many_tools(128), model="small", name="few").run("hi").output == "heard hi"


def test_gateway_that_refuses_many_tools_names_lazy_tools(desk, server):
    server.queue = [error(400, "Invalid 'tools': array too long. Expected maximum length 128.")]
    with pytest.raises(RunFailed, match="LazyTools"):
        desk.agent(model=OpenAIModel("small")).run("hello")
