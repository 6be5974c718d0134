"""Agents and workflows, inside workflows and tools."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel

from durable_agent import Agent, RunFailed, sleep, task, tool, wait_for, workflow
from durable_agent._tools.caller import callers
from durable_agent.testing import ScriptedModel
from support.server import error
from support.waiting import until


def test_agent_is_a_child_that_is_waited_for_through_its_gates(desk, crash, journal):
    agent = desk.agent()

    @workflow
    def errand():
        return [agent.run(prompt).output for prompt in ("hi", "hi", "use pay a")]

    run = errand.run(session="s")
    assert [step.child.name for step in run.steps[1:]] == [f"s/{n}-support" for n in (2, 3, 4)]
    until(lambda: not callers)
    crash()
    run = journal.session("s").resume()
    run.session.approve(run.pending[0].code)
    assert run.wait().output == ["heard hi", "heard hi", "did pay a"]
    assert (len(desk.requests), desk.effects) == (4, ["pay a"])
    assert run.usage.tokens == sum(step.child.usage.tokens for step in run.steps[1:]) > 0


def test_named_session_is_one_conversation_and_answers_are_typed(desk, journal):
    class Verdict(BaseModel):
        late: bool

    agent = desk.agent()
    judge = Agent("judge", model=ScriptedModel(['{"late": true}']), output_type=Verdict)

    @workflow
    async def errand():
        runs = [agent.start(text, session="talk") for text in ("one", "two")]
        verdict, *_ = await asyncio.gather(asyncio.to_thread(judge.run, "Late?"), *runs)
        return verdict.output.late, [run.output for run in runs]

    assert errand.run().output == (True, ["heard one", "heard two"])
    assert len(journal.session("talk").messages) == 4


def test_child_workflow_sleeps_without_threads_and_hears_its_parents_signals():
    @workflow
    def inner(name: str) -> tuple[str, int]:
        return name, wait_for(name, int)

    @workflow
    def outer():
        second = inner.start("b")
        return inner("a")[1] + second.output[1]

    run = outer.run()
    assert (run.status, "waits for the signal 'a'" in run.reason) == ("waiting", True)
    until(lambda: not callers)
    run.session.signal("a", 1)
    run.steps[1].child.signal("b", 2)
    assert run.wait().output == 3


def test_failed_child_raises_and_resuming_goes_on_with_the_same_child(desk, server, journal):
    agent = desk.agent(model="test-model")
    server.queue = [None, error(401, "Wrong key")]
    with pytest.raises(RunFailed, match="Wrong key"):
        workflow(lambda: agent.run("use look a").output, name="errand").run(session="s")
    [run] = journal.resume()
    assert (run.output, desk.effects, server.count) == ("did look a", ["look a"], 3)
    assert (len(journal.sessions), run.usage.tokens) == (2, 30)


def test_cancelling_ends_the_children_and_recursion_is_bounded(desk, journal):
    @workflow
    def nap():
        sleep(timedelta(days=1))

    run = workflow(lambda: nap(), name="outer").run()
    run.cancel()
    assert run.steps[1].child.runs[0].status == "cancelled"

    @workflow
    def deeper(level: int):
        return deeper(level + 1)

    with pytest.raises(RunFailed, match="at most 16 deep"):
        deeper.run(0)
    agent = desk.agent()
    with pytest.raises(RunFailed, match="waiting for this very call"):
        workflow(lambda: agent.run("hi", session="own"), name="own").run(session="own")


@pytest.mark.parametrize("in_a_task", [False, True])
def test_agent_in_a_tool_is_a_child_too(desk, crash, journal, in_a_task):
    clerk = desk.agent(name="clerk")

    def ask(item: str) -> str:
        return clerk.run("use look a").output + ", " + clerk.run(f"use pay {item}").output

    if in_a_task:
        asking = task(ask, replay="safe")
        run = workflow(lambda: asking("a"), name="boss").run(session="s")
    else:
        run = desk.agent(tool(ask, replay="safe"), name="boss").run("use ask a", session="s")
    assert [step.name for step in run.pending] == ["pay"]
    crash()
    run = journal.session("s").resume()
    run.session.approve(until(lambda: run.pending)[0])
    assert (run.wait().output, desk.effects) == ("did look a, did pay a", ["look a", "pay a"])
    spent = journal.sql("SELECT sum(input_tokens + output_tokens), count(owner) FROM sessions")
    assert spent == [(run.usage.tokens, 2)]


def test_tool_that_is_given_up_takes_its_child_with_it(desk, journal):
    clerk = desk.agent(name="clerk")

    @tool(needs_approval=False)
    def ask(item: str) -> str:
        return clerk.run(f"use pay {item}").output

    run = desk.agent(ask).run("use ask a")
    run.cancel()
    assert run.steps[2].child.runs[0].status == "cancelled"
