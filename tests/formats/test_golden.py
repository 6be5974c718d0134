"""The events and the requests of each scenario are exactly those that were recorded.

Stored answers are found by the hashes of requests, so changing any text that a model gets makes
users pay again. After an intended change, record anew with `RECORD_GOLDEN=1`, and read the diff.
"""

import hashlib
import json
import os
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from durable_agent import RunFailed, sleep, task, tool, wait_for, workflow
from durable_agent._client import engines
from support.eventful import Shop
from support.server import error
from support.waiting import until

GOLDEN = Path(__file__).with_name("golden")
VARYING = {
    *("retry_at", "deadline", "due", "until", "traceback", "origin", "epochs"),
    *("address", "among", "inputs", "upto"),
}
"""Fields that hold a time, a path, a port, or a hash with the user's key."""
TIMED = ("reply.streamed", "run.inputs", "step.inputs", "inputs.changed")
"""Events whose number depends on how fast the machine is."""
_ID = re.compile(r'\b[0-9a-f]{16}\b|(?<="key": ")[0-9a-f]{32}')


def agent_of(shop, **options):
    return shop.agent(**{"model": "test-model"} | options)


def approved(run):
    run.session.approve(run.pending[0])
    return run.wait(30).session


def answer(shop, server):
    return agent_of(shop).run("Hello.").session


def safe_tool(shop, server):
    return agent_of(shop).run("use look a").session


def gates(shop, server):
    run = agent_of(shop).run("use pay a\nuse pay b\nuse pay c")
    decisions = [
        lambda step: run.session.approve(step),
        lambda step: run.session.approve(step, {"item": "edited"}),
        lambda step: run.session.deny(step, "Too dear."),
    ]
    for decide in decisions:
        decide(until(lambda: run.pending)[0])
    return run.wait(30).session


def expired_gate(shop, server):
    return agent_of(shop, approval_timeout=0.01).start("use pay a").wait(30).session


def failed_calls(shop, server):
    @tool(replay="safe", retries=0)
    def fail(item: str):
        raise ValueError(item)

    agent = agent_of(shop, tools=[fail, shop.hang])
    return agent.run("use fail a\nuse hang b\nuse nothing c").session


def restart_at_a_gate(shop, server):
    name = agent_of(shop).run("use pay a").session.name
    engines.engine_for(shop.journal.path).abandon()
    return approved(shop.journal.session(name).resume())


def retry_and_failover(shop, server):
    server.queue = [error(429, "Slow down."), error(404, "No model.", code="model_not_found")]
    return agent_of(shop, model=["first", "second"]).run("Hello.").session


def typed_answer(shop, server):
    class Verdict(BaseModel):
        late: bool

    server.queue = ["Yes.", "", '{"late": true}']
    return agent_of(shop, output_type=Verdict).run("Late?").session


def steering_summary_and_reset(shop, server):
    agent = agent_of(shop)
    run = agent.run("use pay a", session="talk")
    run.session.steer("use look b")
    session = approved(run)
    server.queue = ["The story so far."]
    session.compact()
    agent.run("use pay c", session=session).cancel()
    session.reset("Afresh.")
    return agent.run("Hello.", session=session).session


def hooks(shop, server):
    return agent_of(shop, hooks=[shop.cap]).run("use look gold\nuse look silver").session


def fork(shop, server):
    session = approved(agent_of(shop).run("use look a\nuse pay b"))
    return approved(session.fork(3, output="something else").resume())


def subagent(shop, server):
    return shop.delegated()


def workflow_with_waits(shop, server):
    @workflow(journal=shop.journal)
    def errand(order: str):
        reserved = shop.reserve(order)
        sleep(0.01)
        return reserved, wait_for("review", str), helper.run("use look a").output

    helper = agent_of(shop)
    run = errand.run("7")
    run.session.signal("review", "late")
    return run.wait(30).session


def rollback(shop, server):
    @task
    def ship(order: str):
        raise KeyError(order)

    @workflow(journal=shop.journal)
    def errand(order: str):
        shop.charge(order)
        ship(order)

    with pytest.raises(RunFailed):
        errand.run("7", session="order")
    return shop.journal.session("order")


SCENARIOS = [
    *(answer, safe_tool, gates, expired_gate, failed_calls, restart_at_a_gate, retry_and_failover),
    *(
        typed_answer,
        steering_summary_and_reset,
        hooks,
        fork,
        subagent,
        workflow_with_waits,
        rollback,
    ),
]


def lines_of(session):
    """Its events, and then those of its children."""
    for event in session.events():
        fields = {name: value for name, value in event.data.items() if name not in VARYING}
        if event.type == "run.configured":
            fields = {"agent": fields["agent"]["name"], "tools": [*fields["agent"]["tools"]]}
        if event.type not in TIMED:
            given = {name: value for name, value in fields.items() if value or name == "output"}
            yield f"{event.type} {json.dumps(given, ensure_ascii=False)}"
    for step in session.steps:
        if step.child:
            yield from lines_of(step.child)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_events_and_requests_are_as_recorded(scenario, journal, server, quick_retries):
    lines = [*lines_of(scenario(Shop(journal), server))]
    for request in server.requests:
        lines.append(f"request {hashlib.sha256(json.dumps(request).encode()).hexdigest()}")
    ids = {}
    text = "\n".join([*lines, ""]).replace(f":{server.port}/", ":PORT/")
    text = _ID.sub(lambda found: f"id{ids.setdefault(found[0], len(ids) + 1)}", text)

    path = GOLDEN / f"{scenario.__name__}.txt"
    if os.environ.get("RECORD_GOLDEN"):
        path.write_text(text, "utf-8")
    assert text == path.read_text("utf-8")
