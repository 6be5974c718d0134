"""A conversation that outgrows a window of 2,048 tokens, such as `llama-server -c 2048` has.

    DURABLE_AGENT_TEST_URL=http://127.0.0.1:8080/v1 pytest -s tests/kernel/test_real_window.py

With no address, the tests' own server plays the model, which keeps this test in working order.
"""

import json
import os

import pytest

from durable_agent import Agent, OpenAIModel
from support.server import Raw, error, streamed

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

WINDOW, DAYS = 2048, 7


def enforce_window(server):
    validate = server._answer

    def answer(handler, body):
        if isinstance(response := validate(handler, body), Raw):
            return response
        if (tokens := len(json.dumps(body["messages"])) // 4) > WINDOW:
            return error(400, "Too long.", code="context_length_exceeded")
        stream = streamed("Noted.")
        stream.chunks[-1]["usage"]["prompt_tokens"] = tokens
        return stream

    server._answer = answer


@pytest.mark.parametrize("window", [WINDOW, None], ids=["declared", "found by overflow"])
def test_session_outgrows_the_window_and_goes_on(server, journal, window):
    enforce_window(server)
    model = OpenAIModel(
        os.environ.get("DURABLE_AGENT_TEST_MODEL", "local"),
        base_url=os.environ.get("DURABLE_AGENT_TEST_URL", server.url),
        temperature=0,
        max_tokens=12,
    )
    agent = Agent("diary", model=model, context_window=window, journal=journal)
    for day in range(DAYS):
        entry = f"On day {day} we walked along the river and counted the boats. " * 26
        run = agent.run(f"{entry}\nWhat did we count?", session="diary")
        assert run.status == "done"
    steps = run.session.steps
    print([(s.kind, s.status, s.attempts) for s in steps if s.kind != "prompt"], run.session.usage)
    assert any((step.kind, step.status) == ("summary", "done") for step in steps)
    assert any(step.attempts > 1 for step in steps) == (window is None)
    assert run.session.search("On day 0")[0].number == 1
