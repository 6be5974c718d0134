import pytest

from durable_agent import Agent, Document, InvalidInput, RunFailed, tool
from durable_agent.testing import ScriptedModel, ToolCall
from support.engines import engine_of
from support.server import error
from support.waiting import until

pytestmark = pytest.mark.slow


def boss(desk, worker, *tasks, name="boss", **options):
    def script(messages):
        results = [message["content"] for message in messages if message["role"] == "tool"]
        return " & ".join(results) or [ToolCall(worker.name, {"prompt": task}) for task in tasks]

    return desk.agent(worker.as_tool(), name=name, model=ScriptedModel(script), **options)


def test_children_run_side_by_side_in_sessions_of_their_own_and_their_usage_adds_up(desk):
    hold = desk.hold("send a")
    run = boss(desk, desk.agent(), "use send a", "use send b").start("Go.", session="top")
    until(lambda: len(desk.effects) == 2)
    so_far = run.usage.input_tokens
    hold.set()
    assert run.wait().output == "did send a & did send b"
    children = [step.child for step in run.steps if step.kind == "tool"]
    assert [child.name for child in children] == ["top/3-support", "top/4-support"]
    rows = desk.journal.sql("SELECT owner, input_tokens FROM sessions")
    assert [owner for owner, _ in rows] == [None, "top", "top"]
    assert so_far < run.usage.input_tokens == sum(tokens for _, tokens in rows)
    assert run.session.usage == run.usage


@pytest.mark.parametrize("by", [lambda step: step, lambda step: step.code], ids=["step", "code"])
def test_gate_of_a_grandchild_shows_on_the_top_run_and_holds_no_file(desk, by):
    run = boss(desk, boss(desk, desk.agent(), "use pay a", name="middle"), "Do it.").run("Go.")
    [gate] = run.pending
    assert (run.status, gate.code in run.reason, gate.input) == ("waiting", True, {"item": "a"})
    assert not engine_of(run).loop.work.needs_file
    run.session.approve(by(gate))
    assert run.wait().output == "did pay a"
    run.session.approve(by(gate))
    assert desk.effects == ["pay a"]


def test_parent_joins_the_same_child_after_the_journal_is_reopened(desk):
    agent = boss(desk, desk.agent(), "use send a\nuse pay b")
    run = agent.run("Go.")
    desk.journal.close()
    [resumed] = desk.journal.resume()
    resumed.session.approve_all()
    assert (resumed, run.wait().output) == (run, "did send a | did pay b")
    assert (desk.effects, len(desk.journal.sessions)) == (["send a", "pay b"], 2)


def test_cancelling_goes_from_the_leaves_upward(desk):
    desk.hold("send a")
    run = boss(desk, boss(desk, desk.agent(), "use send a", name="middle"), "Do it.").start("Go.")
    until(lambda: desk.effects)
    spent = run.usage
    run.cancel()
    ended = desk.journal.sql("SELECT session FROM events WHERE type = 'run.ended'")
    assert [name for (name,) in ended] == [s.name for s in reversed(desk.journal.sessions)]
    statuses = [session.steps[-1].status for session in desk.journal.sessions]
    assert (statuses, run.usage) == (["cancelled", "cancelled", "interrupted"], spent)


def test_parent_is_told_of_a_child_that_was_cancelled(desk):
    run = boss(desk, desk.agent(), "use pay a").run("Go.")
    run.steps[2].child.runs[0].cancel()
    assert run.wait().output.startswith("Cancelled: The subagent did not finish")


def test_pausing_the_parent_holds_its_child(desk):
    hold = desk.hold("send a")
    run = boss(desk, desk.agent(), "use send a\nuse send b").start("Go.")
    until(lambda: desk.effects)
    run.pause()
    hold.set()
    child = run.steps[2].child
    until(lambda: child.steps[2].status == "done")
    assert (child.runs[0].status, len(child.steps)) == ("paused", 3)
    assert run.resume().output == "did send a | did send b"


def test_failure_and_limit_of_a_child_stop_the_parent_until_it_is_resumed(desk, server):
    server.queue = [error(401, "No")]
    run = boss(desk, desk.agent(model="m", max_turns=1), "use look a").start("Go.")
    with pytest.raises(RunFailed, match=r"(?s)subagent 'support' failed.*key was refused"):
        run.wait()
    assert (run.resume().status, "max_turns is 1" in run.reason) == ("paused", True)
    assert (run.resume().output, desk.effects) == ("did look a", ["look a"])


def test_budget_of_the_parent_covers_its_child(desk):
    agent = boss(desk, desk.agent(), "\n".join(f"use look {n}" for n in range(9)), token_budget=90)
    run = agent.run("Go.")
    assert (run.status, "token_budget" in run.reason) == ("paused", True)
    assert 0 < len(desk.effects) < 4
    agent.token_budget = None
    assert (run.wait().status, len(desk.effects)) == ("done", 9)


def test_guarantee_7_holds_for_the_new_child_of_a_fork(desk):
    run = boss(desk, desk.agent(), "use send a").run("Go.")
    assert run.session.fork(3).resume().output == "did send a"
    again = run.session.fork(2).resume()
    assert "may repeat its effect" in again.reason
    assert (again.session.approve_all(), desk.effects) == ([], ["send a"])


class Stock(Document, scope="journal"):
    count: int = 0


@tool(replay="safe")
def take(item: str, stock: Stock):
    stock.count += 1
    return stock.count


@pytest.mark.parametrize("nested", [False, True])
def test_child_that_needs_its_parents_document_is_an_error_and_no_deadlock(desk, nested):
    worker = desk.agent(take, name="worker")
    ask = (boss(desk, worker, "use take a") if nested else worker).as_tool()

    @tool(needs_approval=False)
    def manage(item: str, stock: Stock):
        return ask("use take a")

    assert "needs Stock" in desk.agent(manage).start("use manage x").wait(30).output


def test_agent_that_calls_itself_is_stopped_at_a_depth(desk):
    agent = desk.agent(name="loop")
    agent.model = boss(desk, agent, "Again.").model
    agent.tools = [agent.as_tool()]
    assert "at most 16 deep" in agent.run("Go.").output


def test_archiving_takes_the_children_along_and_a_fork_outlives_their_purge(desk):
    session = boss(desk, desk.agent(), "use look a").run("Go.").session
    fork = session.fork(3)
    session.archive()
    desk.journal.purge()
    assert (desk.journal.sessions, fork.resume().output) == ([fork], "did look a")


def test_agent_in_place_of_a_tool_names_the_fix(desk):
    with pytest.raises(InvalidInput, match=r"\.as_tool\(\)"):
        Agent("boss", model="m", tools=[desk.agent()])
