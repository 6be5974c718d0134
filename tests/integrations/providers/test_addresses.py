"""Which API an address gets, and which key."""

import pytest

from durable_agent import OpenAIModel, RunFailed
from support.both_apis import BothAPIs
from support.server import Raw, error

KEY = "tok-4f9a1c77e2b04d5e8a36"
USE_RESPONSES = error(400, "Function tools are not supported here. Please use /v1/responses.")


@pytest.mark.parametrize(
    ("address", "options", "api"),
    [
        ("https://api.openai.com/v1", {}, "openai-responses"),
        ("https://EU.api.openai.com:443/v1/", {}, "openai-responses"),
        ("https://name.openai.azure.com/openai/v1", {}, "openai-responses"),
        ("https://name.services.ai.azure.com/openai/v1", {}, "openai-responses"),
        ("https://api.openai.com/v1", {"api": "chat"}, "openai"),
        ("https://api.openai.com/v1", {"seed": 1}, "openai"),
        ("https://api.openai.com.example/v1", {}, "openai"),
        ("http://localhost:11434/v1", {}, "openai"),
    ],
)
def test_default_api_follows_the_address(address, options, api):
    assert OpenAIModel("small", base_url=address, **options).spec.provider == api


def test_server_that_says_to_use_responses_gets_it_from_then_on(desk, provider, quick_retries):
    provider.queue = [USE_RESPONSES]
    run = desk.agent(model=OpenAIModel("small", max_tokens=50)).run("use look a")

    assert run.output == "did look a"
    assert provider.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert provider.requests[-1]["max_output_tokens"] == 50


def test_option_that_responses_lacks_is_named_and_not_dropped(desk, provider):
    provider.queue = [USE_RESPONSES]
    with pytest.raises(RunFailed, match="does not take seed="):
        desk.agent(model=OpenAIModel("small", seed=1)).run("use look a")


def test_azure_deployment_without_responses_gets_chat(desk, provider, known_as, quick_retries):
    known_as("Azure", provider)
    provider.queue = [Raw(404, {"error": {"code": "404", "message": "Resource not found"}})]
    assert desk.agent(model="small").run("hello").output == "heard hello"
    assert provider.paths == ["/v1/responses", "/v1/chat/completions"]


@pytest.mark.parametrize(("first", "second"), [("chat", "responses"), ("responses", "chat")])
def test_answers_stay_current_and_sessions_continue_on_the_other_api(desk, provider, first, second):
    def agent(api):
        return desk.agent(model=OpenAIModel("small", api=api))

    run = agent(first).run("use look a", session="chat", request_id="one")
    again = agent(second).run("use look a", session="chat", request_id="one")
    assert (again, provider.count) == (run, 2)
    assert agent(second).run("use look b", session="chat").output == "did look b"
    assert "did look a" in str(provider.requests[-1])


@pytest.fixture
def other():
    running = BothAPIs()
    yield running
    running.close()


def test_environments_credentials_go_only_to_its_address(desk, server, other, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: private-too")
    for number, url in enumerate([None, f"{server.url}/", other.url]):
        desk.agent(model=OpenAIModel("small", base_url=url)).run(f"hello {number}")

    assert [headers["Authorization"] for headers in server.headers] == [f"Bearer {KEY}"] * 2
    assert server.headers[0]["OpenAI-Organization"] == "org-private"
    assert KEY not in str(other.headers[0])
    assert "private" not in str(other.headers[0])


def test_refusal_says_to_pass_the_key_and_that_works(desk, other, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    other.queue = [error(401, "Unauthorized")]
    with pytest.raises(RunFailed, match="Pass this server's key as api_key="):
        desk.agent(model=OpenAIModel("small", base_url=other.url)).run("hello")

    desk.agent(model=OpenAIModel("small", base_url=other.url, api_key="its-own-key")).run("hi")
    assert other.headers[-1]["Authorization"] == "Bearer its-own-key"
