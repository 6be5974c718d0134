"""Hooks observe, rewrite and block, and what they decide is not decided again."""

import threading

import pytest

from durable_agent import Block, InvalidInput, RunFailed, hook, task, workflow
from durable_agent._tools.hooks import POINTS
from durable_agent.testing import ToolCall
from support.engines import engine_of
from support.waiting import until


def at(point, function):
    return {"hooks": [hook(point)(function)]}


def refuse(event):
    raise Block("Not today.")


def test_every_point_is_seen_once_in_order_across_a_crash(desk, journal):
    seen = []
    agent = desk.agent(hooks=[hook(*POINTS)(seen.append)])
    name = agent.run("use pay a").session.name
    engine_of(journal).abandon()
    run = journal.session(name).resume()
    run.session.approve(seen[-1].code)
    run.wait()
    assert " ".join(event.point for event in seen) == (
        "session_start run_start before_model after_model before_tool gate_open after_tool "
        "before_model after_model run_end session_end"
    )
    assert (seen[5].arguments, seen[5].session, seen[6].output) == (
        {"item": "a"},
        name,
        "did pay a",
    )


def test_conversation_starts_once_and_ends_when_it_is_archived(desk):
    class Watcher(list):
        def session_start(self, event):
            self.append("start")

        async def run_end(self, event):
            self.append(event.status)

        def session_end(self, event):
            self.append("end")

    agent = desk.agent(hooks=[seen := Watcher()])
    agent.run("hi", session="talk")
    run = agent.run("use pay a", session="talk")
    run.cancel()
    run.wait().session.archive()
    until(lambda: seen == ["start", "done", "cancelled", "end"])


def test_each_rewrite_takes_effect_and_is_stored(desk, journal, server):
    class Editor:
        def run_start(self, event):
            return event.prompt.replace("ask", "use look")

        def before_model(self, event):
            event.messages[1]["content"] += " please"
            return [{"role": "system", "content": "Hooked."}, *event.messages[1:]]

        def after_model(self, event):
            return ToolCall("pay", {"item": "b"}) if event.output["calls"] else None

        def before_tool(self, event):
            event.arguments["item"] += "!"

        def after_tool(self, event):
            return event.output.upper()

        def run_end(self, event):
            return f"<{event.output}>"

    run = desk.agent(model="m", instructions="Plain.", hooks=[Editor()]).run("ask a", session="s")
    assert run.pending[0].input == {"item": "b!"}
    run.session.approve_all()
    assert (run.wait().output, desk.effects) == ("<DID PAY B!>", ["pay b!"])
    assert [m["content"] for m in server.requests[0]["messages"]] == [
        "Hooked.",
        "use look a please",
    ]
    engine_of(journal).abandon()
    steps = journal.session("s").steps
    assert [step.request for step in steps[1::2]] == server.requests
    assert journal.sql("SELECT input ->> 'item', output ->> '$' FROM steps WHERE step = 3") == [
        ("b!", "DID PAY B!")
    ]
    assert journal.session("s").fork(3).messages[-1]["content"] == "DID PAY B!"


def test_approved_arguments_are_final(desk):
    agent = desk.agent(**at("before_tool", lambda event: {"item": "hooked"}))
    run = agent.run("use pay a")
    run.session.approve(run.pending[0], {"item": "mine"})
    assert run.wait().output.endswith("did pay mine")

    agent.hooks = []
    run = agent.run("use pay b")
    seen = run.pending[0].code
    agent.hooks = at("before_tool", lambda event: {"item": "late"})["hooks"]
    until(lambda: [step.input for step in run.pending] == [{"item": "late"}])
    with pytest.raises(InvalidInput, match="has the code"):
        run.session.approve(seen)


@pytest.mark.parametrize(
    ("point", "status", "requests", "effects", "told"),
    [
        ("session_start", "cancelled", 0, 0, None),
        ("run_start", "cancelled", 0, 0, None),
        ("before_model", "cancelled", 0, 0, None),
        ("after_model", "cancelled", 1, 0, None),
        ("before_tool", "done", 2, 0, "Blocked: Not today. It did not run."),
        ("after_tool", "done", 2, 1, "The result was withheld. Not today."),
        ("run_end", "cancelled", 2, 1, None),
    ],
)
def test_blocking(desk, point, status, requests, effects, told):
    run = desk.agent(**at(point, refuse)).run("use send a")
    assert (run.status, len(desk.requests), len(desk.effects)) == (status, requests, effects)
    assert run.output == told if told else "Not today." in run.reason


@pytest.mark.parametrize("point", ["before_tool", "gate_open"])
def test_hook_that_raises_before_an_effect_blocks_it(desk, point):
    run = desk.agent(**at(point, lambda event: 1 / 0)).run("use pay a")
    assert ("ZeroDivisionError" in run.output, desk.effects) == (True, [])


@pytest.mark.parametrize(
    ("point", "faulty"),
    [
        ("after_tool", lambda event: 1 / 0),
        ("before_model", lambda event: "not a list"),
        ("before_model", lambda event: [{"role": "wizard"}]),
        ("after_model", lambda event: 5),
    ],
)
def test_other_faults_fail_the_run_and_lose_nothing(desk, journal, point, faulty):
    agent = desk.agent(**at(point, faulty))
    with pytest.raises(RunFailed, match="The hook"):
        agent.run("use send a", session="s")
    agent.hooks = []
    assert journal.session("s").resume().output == "did send a"
    assert (len(desk.requests), desk.effects) == (2, ["send a"])


def test_crash_in_a_hook_keeps_the_result_from_the_model_and_does_not_repeat_the_call(
    desk, journal
):
    calls, hang = [], threading.Event()

    def after_tool(event):
        calls.append(event.output)
        return "clean" if len(calls) > 1 else hang.wait()

    run = desk.agent(hooks=[after_tool]).start("use send a", session="s")
    until(lambda: calls)
    assert len(run.session.messages) == 2
    engine_of(journal).abandon()
    hang.set()
    assert (journal.session("s").resume().output, desk.effects) == ("clean", ["send a"])


def test_workflows_have_hooks_and_undo_gets_the_real_result(journal):
    undone = []
    book = task(lambda room: room * 2, name="book", undo=lambda result: undone.append(result))
    hooks = [hook("run_start")(lambda e: {"room": 5}), hook("after_tool")(lambda e: -e.output)]
    run = workflow(lambda room: book(room), name="trip", journal=journal, hooks=hooks).run(1)
    assert (run.output, run.rollback().ok, undone) == (-10, True, [10])


@pytest.mark.parametrize("hooks", [[print], print, {"before_tool": print}, [Block]])
def test_what_is_no_hook_is_refused(desk, hooks):
    with pytest.raises(InvalidInput):
        desk.agent(hooks=hooks)
    with pytest.raises(InvalidInput, match="before_tool"):
        hook("pre_tool")
