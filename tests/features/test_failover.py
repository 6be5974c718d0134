"""Several models for one agent, and one call made again."""

import pytest

from durable_agent import InvalidInput, Journal, OpenAIModel, RunFailed, task, workflow
from support.server import Server, Stream, delta, error, fragment
from support.waiting import until


@pytest.fixture
def second():
    running = Server()
    yield running
    running.close()


def both(desk, server, second):
    return desk.agent(model=["first", OpenAIModel("second", base_url=second.url)])


def names(run):
    return [step.name for step in run.steps if step.kind == "model"]


def test_run_finishes_on_the_other_server_when_one_stops(desk, server, second):
    call = fragment("look", '{"item": "a"}', index=0, id="c")
    server.queue = [Stream([delta(reasoning_content="private"), call, delta("tool_calls")])]
    hold = desk.hold("look a")
    run = both(desk, server, second).start("use look a\nuse send b")
    until(lambda: desk.effects)
    server.close()
    hold.set()
    assert (run.wait().output, desk.effects) == ("did look a | did send b", ["look a", "send b"])
    assert (names(run), server.count, second.count) == (["first", "second", "second"], 1, 2)
    assert "private" not in str(second.requests)
    assert [step.request for step in run.steps[1::2]] == server.requests + second.requests
    [switch] = [event for event in run.session.events() if event.type == "model.switched"]
    assert (switch.step, "Cannot reach" in switch.data["reason"]) == (4, True)


@pytest.mark.parametrize(
    "refusals",
    [
        [error(429, "No credit", code="insufficient_quota")],
        [error(404, "No such model", code="model_not_found")],
        [error(503, "Down")],
        [error(429, "Slow down")] * 2,
    ],
)
def test_first_is_left_and_later_tried_again(
    desk, server, second, quick_retries, monkeypatch, refusals
):
    monkeypatch.setattr("durable_agent._features.agent.failover.REST", 0)
    monkeypatch.setattr("durable_agent._features.agent.failover.SLOWNESS", 0)
    server.queue = [*refusals]
    assert names(both(desk, server, second).run("use look a")) == ["second", "first"]


def test_wrong_request_is_not_passed_on_and_all_failures_are_named(desk, server, second):
    agent = both(desk, server, second)
    server.queue = [error(400, "Bad option"), error(401, "Wrong key")]
    second.queue = [error(402, "Pay up")]
    with pytest.raises(RunFailed, match="Bad option"):
        agent.run("hi", session="s")
    with pytest.raises(RunFailed, match=r"(?s)first: .*Wrong key.*second: .*Pay up"):
        desk.journal.session("s").resume()
    agent.model = OpenAIModel("third", base_url=second.url)
    assert names(desk.journal.session("s").resume()) == ["third"]


def test_outage_of_all_is_sat_out(desk, server, second, quick_retries):
    server.queue, second.queue = [error(503, "Down")] * 2, [error(503, "Down")] * 2
    run = both(desk, server, second).run("hi")
    assert (names(run), run.steps[1].attempts) == (["first"], 5)


def test_rerun_of_a_model_call_sends_the_same_and_no_more(desk, server):
    agent = desk.agent(model="m", instructions="Old.")
    run = agent.run("use look a\nuse look b")
    agent.instructions, server.queue = "New.", [None, "Otherwise."]
    same, other = run.steps[3].rerun(), run.steps[5].rerun()
    assert (server.requests[3:], desk.effects) == (server.requests[1:3], ["look a", "look b"])
    assert (same.same, other.same, other.step.request) == (True, False, server.requests[2])
    assert "-did look a | did look b\n+Otherwise." in repr(other)
    assert (same.session.runs[0].status, same.session.resume().status) == ("paused", "done")
    assert (run.steps[0].request, run.steps[2].request) == (None, None)
    with pytest.raises(InvalidInput, match="no call"):
        run.steps[0].rerun()


def test_rerun_of_a_tool_goes_through_the_gate_with_the_approved_arguments(desk):
    run = desk.agent().run("use send a use pay b")
    run.session.approve(run.pending[0], {"item": "edited"})
    again = run.wait().steps[3].rerun()
    assert (again.same, again.step.code in repr(again)) == (None, True)
    again.session.approve(again.step)
    until(lambda: again.same)
    assert sorted(desk.effects) == ["pay edited", "pay edited", "send a"]


def test_rerun_of_a_task(journal):
    counts = iter(range(9))
    count = task(lambda: next(counts), name="count", replay="safe")
    run = workflow(lambda: [count(), count()], name="twice", journal=journal).run()
    assert (run.steps[1].rerun().step.output, next(counts)) == (2, 3)
    assert len(Journal(journal.path).sessions) == 2
