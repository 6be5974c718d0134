"""Long workflows and large batches, in counts. Times are for `benchmarks/`."""

import collections
import sys

import pytest

from durable_agent import task, wait_for, workflow
from support.engines import engine_of
from support.programs import run_script
from support.sizes import size

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_work_grows_linearly_with_a_workflows_length(crash, journal):
    """Work is counted in the calls that the commit loop makes."""

    @task(replay="safe")
    def add(number: int) -> int:
        return number + 1

    @workflow
    def count(steps: int) -> int:
        number = 0
        while number < steps:
            number = add(number)
        return number + wait_for("go", int)

    def calls_in(action):
        calls, loop = [0], engine_of(journal).loop

        def note(frame, event, argument):
            calls[0] += 1

        loop.between(lambda: sys.setprofile(note))
        action()
        loop.between(lambda: sys.setprofile(None))
        return calls[0]

    def measure(steps):
        name = str(steps)
        running = calls_in(lambda: count.run(steps, session=name))
        crash()
        session = journal.session(name)
        resuming = calls_in(lambda: (session.signal("go", 1), session.resume()))
        assert session.runs[0].output == steps + 1
        return running, resuming

    short, long = measure(100), measure(800)
    assert all(large < 9 * small for small, large in zip(short, long, strict=True)), (short, long)


TICKETS, TURNS, AT_ONCE = size(1000, 40), 20, 8

BATCH = f"""
    @tool(replay="safe")
    def read(item: str) -> str:
        if item == "{TICKETS // 2}-10" and not Path("died").exists():
            Path("died").touch()
            os.kill(os.getpid(), 9)
        return "read"

    turns = range({TURNS - 1})
    tickets = ["\\n".join(f"use read {{n}}-{{t}}" for t in turns) for n in range({TICKETS})]
    support.tools = [read]
    batch = support.map(tickets, concurrency={AT_ONCE}).wait()
    print(sum(run.status == "done" for run in batch.runs))
"""


class Counted(list):
    """Keeps only what tells one request from another."""

    def append(self, body):
        messages = body["messages"]
        super().append((messages[0]["content"].partition("-")[0], len(messages)))


def test_batch_killed_halfway_sends_again_only_the_calls_in_flight(server):
    server.requests = Counted()
    run_script(BATCH, -9)
    assert abs(server.count / TURNS - TICKETS / 2) < 10
    assert run_script(BATCH) == [str(TICKETS)]
    sent = collections.Counter(server.requests)
    twice = [request for request, times in sent.items() if times > 1]
    assert (len(sent), max(sent.values()) <= 2) == (TICKETS * TURNS, True)
    [cut_off] = run_script("""
        print(Journal().sql("SELECT count(*) FROM log WHERE data LIKE '%cut_off%'")[0][0])
    """)
    print(f"{server.count} requests, {len(twice)} sent twice, {cut_off} calls cut off")
    assert len(twice) < int(cut_off) <= AT_ONCE
