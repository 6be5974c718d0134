"""Steering, queues and resets."""

import pytest

from durable_agent import InvalidInput
from support.server import fault_in
from support.waiting import until

pytestmark = pytest.mark.quick


def kinds(holder):
    return [step.kind for step in holder.steps]


def said(messages):
    return [message["content"] for message in messages if message["role"] == "user"]


def busy(desk, prompt="use look a use look b"):
    hold = desk.hold("look a")
    run = desk.agent().start(prompt, session="talk")
    until(lambda: "look a" in desk.effects)
    return run, hold


def test_steer_arrives_after_every_result_of_the_turn(desk):
    run, hold = busy(desk)
    assert run.session.steer("one") == run.session.steer("two") == run
    assert [(item.kind, item.text) for item in run.session.queued] == [
        ("steer", "one"),
        ("steer", "two"),
    ]
    hold.set()
    assert run.wait().output == "heard two"
    assert kinds(run) == ["prompt", "model", "tool", "tool", "steer", "steer", "model"]
    assert (fault_in(desk.requests[-1]), run.session.queued) == (None, [])


def test_steer_during_the_last_reply_is_answered_too(desk, server):
    server.queue = [reply := server.hang("Done.")]
    reply.chunks.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
    run = desk.agent(model="m").start("hello")
    until(lambda: server.count)
    run.session.steer("and this")
    reply.chunks[1].set()
    assert (run.wait().output, kinds(run)) == (
        "heard and this",
        ["prompt", "model", "steer", "model"],
    )


def test_steer_of_an_idle_session_is_a_prompt(desk):
    first = desk.agent().run("hello")
    second = first.session.steer("too late")
    assert (second.wait().output, first.session.runs) == ("heard too late", [first, second])


def test_steer_does_not_pass_a_gate(desk):
    run = desk.agent().run("use pay a")
    run.session.steer("stop that")
    assert (run.status, desk.effects) == ("waiting", [])
    run.session.deny(run.pending[0])
    assert run.wait().output == "heard stop that"


def test_queued_prompt_and_steer_can_be_withdrawn_until_their_turn(desk):
    run, hold = busy(desk)
    run.session.steer("never mind")
    dropped, kept = (desk.agent().start(text, session="talk") for text in ("drop", "keep"))
    steer, first, second = run.session.queued
    for item in (steer, first, steer, first):
        item.withdraw()
    assert run.session.queued == [second]
    hold.set()
    assert (kept.wait().output, dropped.status) == ("heard keep", "cancelled")
    assert said(desk.requests[-1]) == ["use look a use look b", "keep"]
    with pytest.raises(InvalidInput, match="taken up already"):
        second.withdraw()


def test_request_id_makes_a_steer_happen_once(desk):
    run, hold = busy(desk)
    for _ in range(2):
        run.session.steer("once", request_id="s")
    hold.set()
    assert run.wait().session.steer("once", request_id="s") == run
    assert kinds(run.session).count("steer") == 1
    with pytest.raises(InvalidInput, match="already names another steer"):
        run.session.steer("other", request_id="s")


def test_fork_inherits_no_waiting_steer_and_can_change_a_delivered_one(desk):
    run, hold = busy(desk)
    run.session.steer("left")
    assert run.session.fork(3).queued == []
    hold.set()
    assert run.wait().session.fork(5, output="right").resume().output == "heard right"
    paused = run.session.fork(4)
    paused.steer("straight on")
    assert paused.resume().output == "heard straight on"


def test_reset_starts_a_fresh_context_and_keeps_the_steps(desk):
    agent = desk.agent()
    session = agent.run("use look a", session="talk").session
    session.reset("You looked at a.")
    agent.run("next", session=session)
    assert [m["content"] for m in desk.requests[-1]] == ["You looked at a.", "next"]
    assert said(session.messages) == ["You looked at a.", "next"]
    assert kinds(session) == ["prompt", "model", "tool", "model", "reset", "prompt", "model"]
    assert len(session.fork(4).messages) == 4
    assert said(session.fork(5, output="Another note.").messages) == ["Another note."]


def test_reset_of_a_busy_run_waits_for_its_results(desk):
    run, hold = busy(desk)
    run.session.reset("use look c")
    hold.set()
    assert run.wait().output == "did look c"
    assert desk.requests[-2] == [{"role": "user", "content": "use look c"}]


def test_reset_outlives_the_run_that_it_waited_for(desk):
    run = desk.agent().run("use pay a")
    run.session.reset("Start over.")
    run.cancel()
    assert said(run.session.messages) == ["Start over."]


@pytest.mark.parametrize("act", ["steer", "reset"])
def test_empty_text_and_archived_sessions_are_refused(desk, act):
    session = desk.agent().run("hello").session
    with pytest.raises(InvalidInput, match="empty"):
        getattr(session, act)(" ")
    session.archive()
    with pytest.raises(InvalidInput, match="archived"):
        getattr(session, act)("text")
