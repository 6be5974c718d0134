"""Real workers, killed, frozen and stopped, with this process as their client."""

import os

import pytest

from durable_agent import Journal
from support.command import cli
from support.postgres import run_sql
from support.waiting import until
from support.world import AGENT, TOOLS

pytestmark = pytest.mark.slow

USER = {"DURABLE_AGENT_USER": "reviewer"}

MORE = '''
from durable_agent import sleep, task, wait_for, workflow

class Stock(Document, scope="journal"):
    taken: list[str] = []

@tool(needs_approval=False)
def take(item: str, stock: Stock) -> str:
    before = [*stock.taken]
    time.sleep(0.01)
    stock.taken = [*before, item]
    return str(os.getpid())

@tool(replay="safe")
def crowd(item: str) -> int:
    """How many calls of it are in flight, in all workers."""
    mark = Path(f"in {item}")
    mark.touch()
    time.sleep(0.15)
    seen = len(list(Path().glob("in *")))
    mark.unlink()
    return seen

clerk = Agent("clerk", model="test-model", tools=[take, crowd])

@task(replay="safe")
def note(item: str) -> str:
    return act(f"note {item}")

@workflow
def errand(nap: float) -> str:
    note("before")
    sleep(nap)
    word = wait_for("word", str)
    return support.run(f"use pay {word}").output
'''


@pytest.fixture
def client(fleet, monkeypatch):
    """The workers' code, on a journal that only submits."""
    fleet.define(TOOLS + AGENT + MORE)
    monkeypatch.setattr("durable_agent._api.host.ScriptHost.journal", lambda host: journal.path)
    journal, names = Journal(fleet.url, execute=False), {"__name__": "agents"}
    exec(TOOLS + AGENT + MORE, names)
    return type("Client", (), {k: staticmethod(v) for k, v in names.items() if k[0] != "_"})


def statuses(run):
    return [step.status for step in run.steps]


def jobs(url):
    return run_sql(url, "SELECT task_name, status::text, lock FROM procrastinate_jobs ORDER BY id")


def test_client_only_submits_and_a_worker_takes_what_is_its_own(fleet, client, world, server):
    run = client.support.start("use look 1\nuse pay 2")
    assert (run.status, server.requests) == ("queued", [])
    assert run.reason == "It waits for a worker that has the agent 'support'."
    assert [job[:2] for job in jobs(fleet.url)] == [("wake", "todo")]
    stranger = client.Agent("stranger", model="test-model").start("hello")
    with Journal(fleet.url) as own:
        local = client.Agent("support", model="test-model", tools=[client.pay], journal=own)
        kept = local.run("use pay mine")
        name, code = kept.session.name, kept.pending[0].code
    Journal().session(name).approve(code)  # which hands nothing to the workers
    worker = fleet.start()

    [gate] = until(lambda: run.pending)
    until(lambda: len(jobs(fleet.url)) == 1, what="a waiting run to hold no job")
    cli("approve", fleet.url, run.session.name, gate.code, env=os.environ | USER)
    assert run.wait(30).output == "did look 1 | did pay 2"
    assert gate.decided_by == "reviewer (owner)"
    assert "run.recovered" not in [event.type for event in run.session.events()]
    assert (stranger.status, world.effects) == ("queued", ["look 1", "pay 2"])
    assert fleet.url not in worker.said


def test_another_worker_goes_on_after_a_kill_and_repeats_nothing_unsafe(fleet, client, world):
    world.hold("send 1"), world.hold("look 2")
    first = fleet.start()
    unsafe, safe = client.support.start("use send 1"), client.support.start("use look 2")
    world.reached("send 1"), world.reached("look 2")
    fleet.start().ready()
    first.kill()
    world.release("look 2")
    assert "may have run" in unsafe.wait(30).output
    assert safe.wait(30).output == "did look 2"
    assert sorted(world.effects) == ["look 2", "look 2", "send 1"]
    until(lambda: not jobs(fleet.url))


def test_frozen_worker_is_fenced_out_and_its_call_counts_as_interrupted(fleet, client, world):
    world.hold("send 1")
    frozen = fleet.start()
    run = client.support.start("use send 1\nuse look 2")
    world.reached("send 1")
    frozen.freeze()
    world.release("send 1")
    other = fleet.start()
    run.wait(30)
    frozen.thaw()
    until(lambda: "step.outlived" in [event.type for event in run.session.events()])
    assert statuses(run) == ["done", "done", "interrupted", "done", "done", "done"]
    assert world.effects == ["send 1", "look 2"]
    after_its_loss = """
    SELECT count(*) FROM log JOIN log lost ON lost.type = 'process.lost'
    AND log.epoch = (lost.data::json ->> 'process')::int AND log.pos > lost.pos
    """
    assert run_sql(fleet.url, after_its_loss) == [(0,)]
    other.kill()
    assert client.support.start("hello").wait(30).output == "heard hello"


def test_sigterm_lets_calls_finish_and_hands_over(fleet, client, world):
    world.hold("send 1")
    leaving = fleet.start()
    run = client.support.start("use send 1\nuse look 2")
    world.reached("send 1")
    leaving.process.terminate()
    until(lambda: "Stopping" in leaving.said)
    world.release("send 1")
    assert leaving.process.wait(30) == 0
    until(lambda: statuses(run)[2] == "done")
    assert world.effects == ["send 1"]
    assert [job[:2] for job in jobs(fleet.url)] == [("wake", "todo")]
    fleet.start()
    assert run.wait(30).output == "did send 1 | did look 2"
    assert "run.recovered" not in [event.type for event in run.session.events()]


def test_timer_signal_and_subagent_each_find_another_worker(fleet, client, world):
    def replace(worker):
        until(lambda: all(status == "todo" for _, status, _ in jobs(fleet.url)))
        worker.kill()
        return fleet.start()

    worker, run = fleet.start(), client.errand.start(3.5)
    until(lambda: jobs(fleet.url) == [("timer", "todo", None)], what="a timer with no lock")
    worker = replace(worker)
    until(lambda: [step.kind for step in run.steps][-1] == "signal")
    run.session.signal("word", "7")
    [gate] = until(lambda: run.pending)
    replace(worker)
    run.session.approve(gate)
    assert run.wait(30).output == "did pay 7"
    assert world.effects == ["note before", "pay 7"]


def test_two_workers_keep_a_batch_s_limit_and_lose_no_update(fleet, client):
    for worker in [fleet.start("--concurrency=2"), fleet.start("--concurrency=2")]:
        worker.ready()
    batch = client.clerk.map([f"use crowd {n}" for n in range(15)], concurrency=3).wait(60)
    assert max(int(run.output) for run in batch.runs) == 3

    journal, runs = Journal(), [client.clerk.start(f"use take {n}") for n in range(40)]
    for number in range(5):
        with journal.edit(client.Stock) as stock:
            stock.taken.append(f"edit {number}")
    assert len({run.wait(60).output for run in runs}) == 2
    expected = [*map(str, range(40)), *(f"edit {n}" for n in range(5))]
    assert sorted(journal.document(client.Stock).taken) == sorted(expected)


def test_client_steers_pauses_forks_and_cancels_a_worker_s_run(fleet, client, world):
    world.hold("look 1"), world.hold("send 2")
    fleet.start()
    run = client.support.start("use look 1")
    world.reached("look 1")
    run.session.steer("use send 2")
    run.pause()
    world.release("look 1")
    until(lambda: statuses(run)[2] == "done" and not jobs(fleet.url))
    assert (run.status, world.effects) == ("paused", ["look 1"])
    run.session.__ref__.resume()
    world.reached("send 2")
    run.cancel()
    assert statuses(run)[-1] == "interrupted"
    until(lambda: not jobs(fleet.url), what="the worker to give the call up")
    fork = run.session.fork(3, output="a fork's result")
    assert fork.resume().output == "a fork's result"


def test_worker_that_lacks_a_tool_says_so_and_one_that_has_it_goes_on(fleet, client, world):
    worker, run = fleet.start(), client.support.start("use pay 1")
    [gate] = until(lambda: run.pending)
    worker.kill()
    fleet.define(TOOLS + AGENT.replace("pay, ", ""), "older.py")
    fleet.start(source="older.py")
    run.session.approve(gate)
    until(lambda: "has no tool 'pay'" in (run.reason or ""))
    assert run.status == "waiting"
    fleet.workers[-1].kill()
    fleet.start()
    assert run.wait(30).output == "did pay 1"


def test_answer_is_not_paid_for_again_because_the_worker_s_agent_differs(fleet, client, server):
    fleet.define(TOOLS + AGENT + 'support.instructions = "Newer."')
    fleet.start()
    first = client.support.map(["a", "b"]).wait(30)
    assert [run.output for run in first.runs] == ["heard a", "heard b"]
    assert client.support.map(["a", "b"]).wait(30).runs == first.runs
    assert len(server.requests) == 2
    client.support.instructions = "Other."
    fork = first.runs[0].session.fork(1, agent=client.support).resume()
    assert (fork.status, len(server.requests)) == ("waiting", 2)
    assert "is not the worker's" in fork.reason


def test_worker_needs_postgresql_and_does_not_show_a_password(fleet, postgres):
    assert "needs a journal on PostgreSQL" in cli("worker", "agents.py", "--journal=x", status=1)
    wrong = fleet.url.replace(postgres.password, "not-the-password")
    said = cli("worker", "agents.py", "--journal", wrong, status=1)
    assert "password authentication failed" in said
    assert "not-the-password" not in said
