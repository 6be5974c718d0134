"""Three workers finish 300 sessions through kills, a freeze and a restart, on default settings."""

import os
import time
from collections import Counter

import pytest

from durable_agent import Agent, Journal
from durable_agent._client import SessionDocuments
from support.command import cli
from support.postgres import run_sql
from support.waiting import until
from support.world import AGENT, TOOLS

pytestmark = pytest.mark.slow

SESSIONS = 300
SOURCE = (
    TOOLS
    + """
@tool(needs_approval=False)
def send(item: str, case: Case) -> str:
    case.paid.append(item)
    with open("senders", "a") as senders:
        senders.write(f"{item} {os.getpid()}\\n")
    done = act(f"send {item}")
    time.sleep(0.2)
    return done
"""
    + AGENT
)


@pytest.mark.timeout(400)
def test_nothing_unsafe_is_repeated_and_nothing_is_lost(fleet, postgres, world, server):
    def start():
        return fleet.start("--concurrency=16", env={})

    def progress(goal):
        until(lambda: len(world.effects) >= goal, 120, "the workers to go on")

    fleet.define(SOURCE)
    journal = Journal(fleet.url, execute=False)
    support = Agent("support", model="test-model", journal=journal)
    world.hold("send 0a")
    runs = [support.start(f"use send {n}a\nuse look {n}\nuse send {n}b") for n in range(SESSIONS)]
    workers = [start(), start(), start()]

    world.reached("send 0a")
    senders = dict(line.split() for line in (world.folder / "senders").read_text().splitlines())
    frozen, *others = sorted(workers, key=lambda worker: str(worker.pid) != senders["0a"])
    for number in range(4):
        progress(150 * (number + 1))
        others[number % 2].kill()
        others[number % 2] = start()
        if number == 1:
            progress(375)
            postgres.restart()
    frozen.freeze()
    since = time.time()
    world.release("send 0a")
    runs[0].wait(120)
    [taken] = [event.at for event in runs[0].session.events() if event.type == "run.recovered"]
    frozen.thaw()
    for run in runs:
        run.wait(120)
    until(lambda: not run_sql(fleet.url, "SELECT FROM procrastinate_jobs"), what="an empty queue")

    effects, outcomes, attempts = Counter(world.effects), Counter(), 0
    for number, run in enumerate(runs):
        steps = [step for step in run.steps if step.kind == "tool"]
        assert [step.input["item"] for step in steps] == [f"{number}a", f"{number}", f"{number}b"]
        for step in steps:
            made = effects[f"{step.name} {step.input['item']}"]
            outcomes[step.name, step.status, made] += 1
            assert made <= step.attempts
        attempts += sum(step.attempts for step in run.steps if step.kind == "model")
        sent = [step.input["item"] for step in steps[::2] if step.status == "done"]
        assert run.session.__ref__.read(
            lambda line: getattr(SessionDocuments.of(line).logs.get("Case"), "value", None)
        ) == ({"paid": sent} if sent else None)
    unsafe = {(status, made) for name, status, made in outcomes if name == "send"}
    assert unsafe - {("interrupted", 0)} == {("done", 1), ("interrupted", 1)}
    assert outcomes["send", "interrupted", 1] > 1, "no kill came during a call"
    assert all(status == "done" and made for name, status, made in outcomes if name == "look")
    assert runs[0].steps[2].status == "interrupted"
    assert 4 * SESSIONS <= len(server.requests) <= attempts
    assert "is sound" in cli("check", fleet.url, env=os.environ)
    # That is four missed heartbeats and one more to notice, so the machine's speed hardly counts.
    assert taken.timestamp() - since < 45
    print(f"Takeover: {taken.timestamp() - since:.1f} s.", dict(outcomes), len(server.requests))
