"""A session far longer than its model's window, in processes that are killed at random."""

import json
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from durable_agent import Journal
from durable_agent._client.verification import check
from durable_agent.testing import ToolCall
from support.server import Raw, error, streamed
from support.sizes import size
from support.warm import Warm

TURNS, KILLS, WINDOW = size(2000, 400), size(20, 5), 8000

READER = """
from durable_agent import Agent, tool
from durable_agent.tools import search_history

@tool(replay="safe")
def read(page: int) -> str:
    with open("reads", "a") as reads:
        reads.write(f"{page}\\n")
    fact = "The vault code is zebra-4711." if page == 3 else ""
    return f"page {page}. {fact} " + "Nothing happens. " * 5

agent = Agent("reader", model="m", tools=[read, search_history], context_window=8000,
              max_turns=10_000, journal="book.duckdb")
agent.run("Read the book.", session="book", request_id="book")
"""


class Provider:
    """Its model knows its place only from what it is sent, so lost history shows."""

    def __init__(self, server):
        self.asked, self.refusals, self.forgot = Counter(), [], False
        self._server, self._validate = server, server._answer
        server._answer = self._answer

    def _answer(self, handler, body):
        response = self._validate(handler, body)
        self._server.requests.clear()  # they would add up to 50 MB
        text = json.dumps([body["messages"], body.get("tools")])
        tokens, last = len(text) // 3, body["messages"][-1]["content"]
        if tokens > WINDOW:
            response = error(400, "Too long.", code="context_length_exceeded")
        if isinstance(response, Raw):
            self.refusals.append(response.body)
            return response
        page = max(map(int, re.findall(r"page (\d+)\.", text)), default=0)
        if "tools" not in body:
            reply = f"Read up to page {page}."
        elif page == TURNS and ("zebra" in last or "No step matches" in last):
            reply = last
        elif page == TURNS:
            self.forgot = "zebra" not in text
            reply = ToolCall("search_history", {"text": "vault code"})
        else:
            self.asked[page + 1] += 1
            reply = ToolCall("read", {"page": page + 1})
        stream = streamed(reply, f"{page}_{len(body['messages'])}")
        stream.chunks[-1]["usage"]["prompt_tokens"] = tokens
        return stream


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_many_turns_in_a_small_window_finish_through_kills_and_turn_3_is_found(server):
    provider, chance = Provider(server), random.Random(6)
    command = [sys.executable, "-c", READER]
    stretch = TURNS // KILLS
    for start in range(0, TURNS, stretch):
        turn = start + chance.randrange(10, stretch - 10)
        with Warm(command) as process:
            try:
                while turn not in provider.asked:
                    assert process.poll() is None, provider.refusals
                    time.sleep(0.002)
                time.sleep(chance.uniform(0, 0.02))  # to land anywhere in a turn
            finally:
                process.kill()
        assert process.returncode == -9
    with Warm(command) as process:
        assert process.wait() == 0, provider.refusals

    assert provider.refusals == []
    assert check(Path("book.duckdb")).problems == []
    journal = Journal("book.duckdb")
    session = journal.session("book")
    [run], steps = session.runs, session.steps
    reads = [step for step in steps if step.name == "read"]
    assert [(s.input["page"], s.status) for s in reads] == [(n + 1, "done") for n in range(TURNS)]
    assert sum(step.kind == "summary" for step in steps) > TURNS / 100

    # The audit shows that no intent follows an outcome, and this that no call lacked an intent.
    ran = Counter(map(int, Path("reads").read_text().split()))
    replies = [step for step in steps if step.kind == "model"]
    for page, (reply, read) in enumerate(zip(replies, reads, strict=False), 1):
        assert 1 <= provider.asked[page] <= reply.attempts
        assert 1 <= ran[page] <= read.attempts
    assert sum(step.attempts - 1 for step in [*replies, *reads]) <= KILLS

    assert session.search("zebra-4711")[0] == journal.search("zebra-4711")[0] == reads[2]
    assert (provider.forgot, "zebra-4711" in run.output) == (True, True)
