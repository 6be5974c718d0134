"""The features of a journal, on a worker that is a thread of this process."""

import random
import threading
import time
from collections.abc import Iterator
from types import SimpleNamespace

import pytest

from durable_agent import Journal, Usage, hook, service, sleep, task, tool, wait_for, workflow
from durable_agent._client import client_for
from durable_agent._runtime.agents import registry
from durable_agent._storage.address import parse_url
from durable_agent._storage.postgres.log import PostgresLog
from durable_agent._storage.sharing import Conflict
from durable_agent.testing import ScriptedModel
from durable_agent.workflows import carry_on
from support.engines import engine_of
from support.obedient import obedient
from support.postgres import run_sql
from support.waiting import until

pytestmark = pytest.mark.slow

PATIENCE = 20


@pytest.fixture
def journal(url):
    return Journal(url, execute=False)


@pytest.fixture
def work(url):
    """Starts a worker for all that is defined."""
    started = []

    def start(concurrency=8):
        worker = client_for(parse_url(f"{url}?application_name=worker{len(started)}")).worker(
            concurrency
        )
        worker.open([defined.agent for defined in registry.all()])
        started.append((worker, thread := threading.Thread(target=worker.run)))
        thread.start()
        return worker

    yield start
    for worker, thread in started:
        worker.stop(0)
        thread.join()


@pytest.fixture
def refusals(runtime):
    """Every commit that could cross another process's is refused."""
    chance, setting = random.Random(1), SimpleNamespace(odds=1)

    def refuse(append, log, *given):
        if not log.locked and chance.random() < setting.odds:
            raise Conflict("It crossed another.")
        append(*given)

    runtime.append = refuse
    return setting


@pytest.fixture
def some_refusals(refusals):
    refusals.odds = 0.4


def soon(condition):
    return until(condition, PATIENCE)


def answer(run):
    return run.wait(PATIENCE).output


def is_idle(url):
    return not run_sql(url, "SELECT FROM procrastinate_jobs WHERE task_name = 'wake'")


def test_kernel_ends_its_run_after_a_refused_commit(desk, url, refusals):
    agent = desk.agent(journal=Journal(url))
    assert answer(agent.start("use send 1")) == "did send 1"
    assert (desk.effects, len(desk.requests)) == (["send 1"], 2)


def test_refused_commit_asks_no_hook_again(desk, work, url, refusals):
    heard = []
    points = ["run_start", "before_tool", "gate_open", "after_tool", "run_end", "session_end"]
    hooks = [hook(point)(lambda event: heard.append(event.point)) for point in points]
    run = desk.agent(hooks=hooks).start("use pay 1")
    work()
    soon(lambda: run.pending and is_idle(url))
    run.session.approve_all()
    assert answer(run) == "did pay 1"
    soon(lambda: "session_end" in heard)
    assert heard == points


def test_cancel_that_crosses_an_outcome_still_reaches_the_hooks(desk, work, monkeypatch):
    heard, hold = [], desk.hold("send 1")
    run = desk.agent(hooks=[hook("run_end")(lambda e: heard.append(e.status))]).start("use send 1")
    log = work()._log
    soon(lambda: desk.effects)
    monkeypatch.setattr(log, "new_events", lambda: PostgresLog.new_events(log) if refused else [])
    refused, abandon = [], log.abandon
    monkeypatch.setattr(log, "abandon", lambda **how: (refused.append(1), abandon(**how)))
    run.cancel()
    hold.set()
    assert soon(lambda: heard) == ["cancelled"]


def test_conversation_s_services_stop_when_its_run_ends(desk, work):
    life = []

    class Line: ...

    @service
    def line() -> Iterator[Line]:
        yield Line()
        life.append("stopped")

    @tool(replay="safe")
    def call(item: str, line: Line) -> str:
        return item

    run = desk.agent(call).start("use call 1", session="talk")
    work()
    assert answer(run) == "1"
    soon(lambda: life)


def test_parent_gives_up_its_place_while_its_child_waits_its_turn(desk, work, journal):
    agent = desk.agent()

    @workflow(journal=journal)
    def ask(prompt: str) -> str:
        return agent.run(prompt, session="desk").output

    parent, direct = ask.start("second"), agent.start("first", session="desk")
    work(concurrency=1)
    assert (answer(direct), answer(parent)) == ("heard first", "heard second")


def test_parents_that_share_a_child_session_leave_each_other_alone(desk, work, journal, url):
    agent, tries = desk.agent(), []

    @tool(replay="safe")
    def flaky(item: str) -> str:
        tries.append(item)
        if len(tries) < 3:
            raise OSError("Not yet.")
        return item

    agent.tools = [flaky, *desk.tools]

    @workflow(journal=journal)
    def ask(prompt: str) -> str:
        return agent.run(prompt, session="desk").output

    work()
    first = ask.start("use flaky 1\nuse pay 2")
    soon(lambda: tries)
    second = ask.start("hello")
    soon(lambda: len(journal.session("desk").runs) == 2)
    second.pause()
    soon(lambda: first.pending)
    second.session.__ref__.resume()
    soon(lambda: is_idle(url))
    first.session.approve_all()
    assert (answer(first), answer(second)) == ("1 | did pay 2", "heard hello")


class Priced(ScriptedModel):
    def complete(self, *given):
        return super().complete(*given)[0], Usage(input_tokens=1, output_tokens=1, cost=1.0)


def test_batch_s_budget_lets_a_begun_item_finish(desk, work, journal, url):
    agent = desk.agent(model=Priced(obedient))

    @task(replay="safe")
    def note(text: str) -> str:
        return text

    @workflow(journal=journal)
    def ask(prompt: str) -> str:
        return note(agent.run(prompt).output)

    work()
    batch = ask.map([*"abcd"], concurrency=1, cost_budget=2).wait(PATIENCE)
    soon(lambda: is_idle(url))
    assert sorted(run.status for run in batch.runs) == ["done", "done", "paused", "paused"]
    batch = ask.map([*"abcd"], concurrency=1, cost_budget=9).wait(PATIENCE)
    assert [answer(run) for run in batch.runs] == [f"heard {x}" for x in "abcd"]


def test_batch_goes_on_though_its_sender_s_agent_has_changed(desk, work):
    agent = desk.agent()
    batch = agent.map([*"abc"], concurrency=1)
    batch.pause()
    agent.instructions = "Newer."
    work()
    batch.resume().wait(PATIENCE)
    assert [run.status for run in batch.runs] == ["done"] * 3


def test_worker_leaves_the_jobs_of_an_agent_that_it_has_for_another_journal(desk, work):
    ours = desk.agent(name="ours")
    work()
    run = desk.agent().start("hello")
    answer(ours.start("first"))
    answer(ours.start("second"))
    work()
    assert answer(run) == "heard hello"


def test_deadline_passes_for_the_child_of_a_workflow(desk, work, journal):
    agent = desk.agent(approval_timeout=0.7)

    @workflow(journal=journal)
    def ask() -> str:
        return agent.run("use pay 1").output

    work()
    assert ask.start().wait(PATIENCE).steps[-1].child.steps[2].status == "denied"


def test_workflow_goes_through_every_kind_of_wait_and_is_undone(
    desk, work, journal, url, some_refusals
):
    agent, undone = desk.agent(), []

    @task(undo=lambda result, item: undone.append(item))
    def book(item: str) -> str:
        desk.effects.append(item)
        return item

    @task(timeout=0.1)
    def slow() -> str:
        time.sleep(0.4)
        return "late"

    @workflow(journal=journal)
    def inner(item: str) -> str:
        return book(item)

    @workflow(journal=journal)
    def trip(lap: int) -> str:
        if lap < 2:
            sleep(0.05)
            carry_on(lap + 1)
        some = [book.start(x) for x in "ab"]
        got = [s.result() for s in some] + [inner("c"), slow()]
        try:
            wait_for("never", timeout=0.2)
        except TimeoutError:
            got.append(wait_for("word", str))
        return "".join(got) + agent.run("use pay 1").output

    work(), work()
    run = trip.start(0)
    [doubt] = soon(lambda: run.pending)
    soon(lambda: is_idle(url))
    run.session.resolve(doubt, output="d")
    soon(lambda: "'word'" in (run.reason or "") and is_idle(url))
    run.session.signal("word", "e")
    soon(lambda: run.pending and is_idle(url))
    run.session.allow("pay")
    assert answer(run) == "abcdedid pay 1"
    report = run.rollback()
    assert sorted(undone) == [*"abc"], report
    assert sorted(desk.effects) == [*"abc", "pay 1"]
    soon(lambda: is_idle(url))


def test_conversations_and_their_children_leave_no_job_and_no_hold(
    desk, work, journal, url, some_refusals
):
    sub = desk.agent(name="sub")

    @tool(replay="safe")
    def ask(item: str) -> str:
        return sub.run(f"use pay {item}").output

    @tool(replay="safe")
    def spawn(item: str) -> str:
        return sub.start(f"use pay {item}").session.name

    agent = desk.agent(ask, spawn, *desk.tools)
    hasty = desk.agent(name="hasty", approval_timeout=0.5)
    short = desk.agent(name="short", max_turns=1)
    work(), work()
    late, limited = hasty.start("use pay late"), short.start("use look 1")
    run = agent.start("use ask 1\nuse spawn 2", session="s")
    queued = agent.start("next " * 500, session="s")
    soon(lambda: run.pending)
    run.session.approve_all()
    child = journal.session(answer(run).split(" | ")[1])
    answer(queued)
    soon(lambda: child.runs[0].pending and is_idle(url))
    child.approve_all()
    assert answer(child.runs[0]) == "did pay 2"
    assert answer(run.session.steer("more")) == "heard more"
    assert run.session.compact().status == "done"
    run.session.reset("afresh")
    assert late.wait(PATIENCE).steps[2].status == "denied"
    soon(lambda: limited.status == "paused")
    limited.session.__ref__.resume()
    assert answer(limited) == "did look 1"
    hold, doomed = desk.hold("send 9"), agent.start("use send 9\nuse send 10")
    busy = agent.start("use send 9\nuse send 11")
    soon(lambda: desk.effects.count("send 9") == 2)
    doomed.session.archive()
    journal.purge()
    hold.set()
    assert answer(busy) == "did send 9 | did send 11"
    soon(lambda: is_idle(url))
    assert "send 10" not in desk.effects
    engine = engine_of(journal)
    soon(lambda: not engine.loop.call(lambda: engine.cache.catalog.leases.holders))
