"""Deciding many calls at once, or none."""

import pytest

from durable_agent import InvalidInput, tool
from durable_agent._runtime import identity
from support.waiting import until


def test_approve_all_covers_what_waits_now_and_no_more(desk):
    run = desk.agent().run("use pay a use pay b\nuse pay c")
    waiting = run.pending
    assert run.session.approve_all() == waiting
    assert [step.input for step in run.resume().pending] == [{"item": "c"}]
    assert sorted(desk.effects) == ["pay a", "pay b"]


def test_allowed_tool_runs_unasked_until_it_is_revoked(desk):
    agent = desk.agent()
    run = agent.run("use pay a\nuse pay b", session="talk")
    session = run.session
    session.allow(agent.tools[1])
    assert (run.wait().status, session.allowed) == ("done", ["pay"])
    desk.journal.close()
    assert agent.run("use pay c", session=session).status == "done"
    assert agent.run("use pay d", session="other").status == "waiting"
    session.revoke("pay")
    assert agent.run("use pay e", session=session).status == "waiting"
    assert desk.effects == ["pay a", "pay b", "pay c"]


def test_guarantee_7_is_not_lifted_by_an_allowance_and_a_fork_inherits_none(desk):
    run = desk.agent().run("use pay a\nuse pay b")
    run.session.allow("pay")
    fork = run.wait().session.fork(3)
    assert fork.allowed == []
    fork.allow("pay")
    assert "may repeat its effect" in fork.resume().reason
    assert (fork.approve_all(), desk.effects) == ([], ["pay a", "pay b"])


def test_policy_that_raises_holds_a_tool_that_is_allowed(desk):
    @tool(needs_approval=lambda arguments: 1 / 0)
    def odd(item: str):
        desk.effects.append(item)

    run = desk.agent(odd).run("use odd a")
    run.session.allow(odd)
    assert (run.resume().status, run.session.approve_all(), desk.effects) == ("waiting", [], [])


def test_another_users_allowance_does_not_count(desk, monkeypatch):
    session = desk.agent().run("hello").session
    session.allow("pay")
    desk.journal.close()
    monkeypatch.setattr(identity, "_user_key", lambda: b"somebody else")
    assert (session.allowed, desk.agent().run("use pay a", session=session).status) == (
        [],
        "waiting",
    )


def test_misspelt_tool_is_refused(desk):
    with pytest.raises(InvalidInput, match="'pay'"):
        desk.agent().run("hello").session.allow("pey")


def test_gate_denies_at_its_deadline(desk):
    run = desk.agent(approval_timeout=0.05).start("use pay a").wait(30)
    assert run.output == "Denied: Nobody approved it before its deadline. It did not run."
    assert (run.steps[2].status, desk.effects) == ("denied", [])


def test_deadline_passes_while_no_process_is_running(desk, runtime):
    run = desk.agent(approval_timeout=600).run("use pay a")
    desk.journal.close()
    runtime.skipped = 601
    with pytest.raises(InvalidInput, match="deadline"):
        run.session.approve(run.pending[0])
    run.resume()
    until(lambda: run.status == "done")
    assert (run.steps[2].status, desk.effects) == ("denied", [])
