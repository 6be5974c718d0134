"""Servers that drop the oldest messages to fit their window, and answer as if they had not."""

import json

import pytest

from durable_agent import RunFailed
from support.obedient import obedient
from support.server import Raw, Server, streamed

WINDOW = 1000


def tokens(messages):
    return sum(len(str(message.get("content")).split()) + 4 for message in messages)


class Forgetful(Server):
    def __init__(self, is_ollama):
        super().__init__()
        self.is_ollama, self.cut = is_ollama, 0
        loaded = [{"name": "small:latest", "context_length": WINDOW}]
        self.pages = {"/api/ps": Raw(200, {"models": loaded})} if is_ollama else {}

    def _answer(self, handler, body):
        kept = list(body["messages"])
        while tokens(kept) > WINDOW and kept[-2:-1] and kept[-2]["role"] != "system":
            del kept[kept[0]["role"] == "system"]
        if body.get("_debug_render_only"):
            return Raw(200, {"_debug_info": {"rendered_template": json.dumps(kept)}})
        self.requests.append(body)
        is_cut = kept != body["messages"] or tokens(kept) > WINDOW
        self.cut += is_cut
        if is_cut:
            reply = streamed("I never saw the task.")
        else:
            reply = streamed(obedient(kept)[:20] if "tools" in body else "A summary.")
        reply.chunks[-1]["usage"]["prompt_tokens"] = min(tokens(kept), WINDOW)
        reply.chunks[-1]["system_fingerprint"] = "fp_ollama" if self.is_ollama else None
        return reply


@pytest.fixture(params=["Ollama", "another server"])
def forgetful(request, monkeypatch):
    running = Forgetful(request.param == "Ollama")
    monkeypatch.setenv("OPENAI_BASE_URL", running.url)
    yield running
    running.close()


def test_reply_to_a_cut_request_is_discarded_and_the_history_is_summarised(desk, forgetful):
    agent = desk.agent(model="small")
    runs = [agent.run(f"{number} " + "word " * 200, session="chat") for number in range(9)]

    assert [run.output[:7] for run in runs] == [f"heard {number}" for number in range(9)]
    assert forgetful.cut > 0
    assert "A summary." in json.dumps(forgetful.requests[-1])
    assert "never saw" not in json.dumps(forgetful.requests)


def test_prompt_that_cannot_fit_fails_and_names_the_setting(desk, forgetful):
    with pytest.raises(RunFailed, match="OLLAMA_CONTEXT_LENGTH"):
        desk.agent(model="small").run("word " * 3000)


def test_request_that_fits_is_never_taken_for_a_cut_one(desk, forgetful):
    agent = desk.agent(model="small")
    for number in range(4):
        agent.run(f"{number} " + "unbelievably " * 200, session="chat")
    assert (forgetful.count, forgetful.cut) == (4, 0)
