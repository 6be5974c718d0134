"""One conversation goes from each provider to each other one, with a kill in between."""

import json
import subprocess
import sys

import pytest

from durable_agent import Journal
from durable_agent._integrations.models import providers
from support import survey
from support.paths import TESTS
from support.providers import DIALECTS, StrictProvider, table_for, type_error_in
from support.warm import Warm


@pytest.fixture
def servers():
    running = {name: StrictProvider(name, survey.mind) for name in DIALECTS}
    yield running
    for each in running.values():
        each.close()
    providers.providers_of.cache_clear()


def begin_and_kill(path, server, recognised, sessions):
    arguments = [path, server.name, server.url, json.dumps(recognised), *sessions]
    command = [sys.executable, "-m", "support.survey", *arguments]
    with Warm(command, stdout=subprocess.PIPE, cwd=TESTS, text=True) as process:
        try:
            assert [process.stdout.readline() for _ in sessions] == ["digging\n"] * len(sessions)
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize("address", ["known", "gateway"])
@pytest.mark.parametrize("first", DIALECTS)
def test_conversation_continues_with_every_other_provider(
    first, address, servers, tmp_path, monkeypatch, quick_retries
):
    urls = {name: each.url for name, each in servers.items()}
    recognised = urls if address == "known" else {}
    monkeypatch.setattr(providers, "PROVIDERS", table_for(recognised))
    providers.providers_of.cache_clear()
    others = [name for name in DIALECTS if name != first]
    begin_and_kill(tmp_path / "j.duckdb", servers[first], recognised, others)
    journal = Journal(tmp_path / "j.duckdb")

    for second in others:
        server = servers[second]
        run = survey.surveyor(second, second, server.url, journal).run(
            survey.PROMPT, session=second, request_id="survey"
        )

        assert (second, run.status, run.reason) == (second, "done", None)
        assert run.output == survey.Survey(results=["area 3.0", "clay", "area 12.0"])
        assert len(server.accepted) == 2, f"{second} was asked for finished turns"
        sent = json.dumps(server.accepted[-1])
        assert servers[first].secret not in sent, f"{second} got the private fields of {first}"
        dialect = server.dialect
        has_secret = bool(dialect.reasoning or dialect.signs_calls or dialect.has_responses)
        assert (second, server.secret in sent) == (second, has_secret)
        assert (second, sent.count("data:image/png")) == (second, 2 * dialect.sees_images)
        if address == "known":  # only whether a model sees images is learned from a refusal
            assert len(server.refusals) == (not dialect.sees_images), server.refusals
    assert len(servers[first].accepted) == 2 * len(others)


@pytest.mark.parametrize(
    ("body", "is_chat"),
    [
        ({"messages": [{"role": "tool", "content": "no id"}]}, True),
        ({"messages": [{"role": "user", "content": [{"type": "input_text", "text": ""}]}]}, True),
        ({"input": [{"type": "function_call", "call_id": "1", "arguments": "{}"}]}, False),
    ],
)
def test_servers_check_bodies_against_the_types_of_openais_client(body, is_chat):
    assert type_error_in({"model": "m", "stream": True} | body, is_chat)
