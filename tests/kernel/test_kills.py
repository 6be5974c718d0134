"""SIGKILL at each kind of moment, with the real client. The server and the disk bear witness."""

import pytest

from support.programs import plain_duckdb
from support.waiting import until

pytestmark = pytest.mark.slow

STATUSES = "[(s.name, s.status, s.attempts) for s in run.steps if s.kind == 'tool']"


def prompt(text):
    return f"%%agent support --to run\n{text}"


def come_back(notebook):
    return notebook.start().run_all()["ask"]


def test_guarantee_3_model_call_killed_midway_is_sent_again_and_nothing_else_is(
    notebook, server, world
):
    server.queue = [None, server.hang()]
    notebook.send("ask", prompt("use look a"))
    until(lambda: server.count == 2)
    notebook.kill()

    shown = come_back(notebook)
    assert notebook.value("run.output") == "did look a"
    assert server.count == 3
    assert server.requests[2] == server.requests[1]
    assert world.effects == ["look a"]
    assert notebook.value("[s.attempts for s in run.steps]") == [0, 1, 1, 2]
    assert "The kernel died during step 4" in shown.text


def test_guarantee_2_safe_tool_killed_midway_runs_again_but_its_finished_sibling_does_not(
    notebook, server, world
):
    world.hold("look slow")
    notebook.run("ask", "%%agent support --to run --background\nuse look slow use send quick")
    world.reached("look slow")
    notebook.until("run.steps[3].status == 'done'")
    notebook.kill()
    world.release("look slow")

    come_back(notebook)
    assert notebook.value("run.wait(60).output") == "did look slow | did send quick"
    assert sorted(world.effects) == ["look slow", "look slow", "send quick"]
    assert server.count == 2


def test_guarantees_1_3_5_and_10_unsafe_tool_killed_midway_is_not_repeated(notebook, server, world):
    world.hold("pay 5")
    notebook.run("ask", prompt("use pay 5"))
    notebook.value("run.session.approve(run.pending[0])")
    world.reached("pay 5")
    notebook.until("len(Journal().sql(\"FROM events WHERE type = 'step.printed'\"))")
    notebook.kill()
    world.release("pay 5")
    query = "SELECT status, attempts, output FROM steps WHERE name = 'pay'"
    assert plain_duckdb(notebook.journal, query) == [("running", 1, None)]

    shown = come_back(notebook)
    assert world.effects == ["pay 5"]
    assert server.count == 2
    assert notebook.value(STATUSES) == [("pay", "interrupted", 1)]
    told = server.requests[1]["messages"][-1]["content"]
    assert "may have run" in told
    assert "did pay 5" in told
    assert notebook.value("run.session.document(Case).paid") == []
    assert "may have run" in shown.text


def test_guarantees_4_and_6_gate_survives_kills_and_its_approval_counts_once(
    notebook, server, world
):
    notebook.run("ask", prompt("use look a\nuse pay 5"))
    code = notebook.value("run.pending[0].code")
    for _ in range(3):  # as many as would pause a run that was not waiting for a person
        notebook.kill()
        shown = come_back(notebook)
        assert notebook.value("run.status") == "waiting"
    assert code in shown.text
    assert (server.count, world.effects) == (2, ["look a"])
    assert notebook.value(STATUSES)[-1] == ("pay", "waiting", 0)

    notebook.run("approve", f"run.session.approve({code!r}); run.session.approve({code!r})")
    assert notebook.value("run.wait().output") == "did look a | did pay 5"
    notebook.shows(shown, "did look a | did pay 5")
    notebook.kill()
    assert come_back(notebook).reused
    assert (server.count, world.effects) == (3, ["look a", "pay 5"])
    assert notebook.value("run.session.document(Case).paid") == ["5"]


def test_guarantee_4_approval_given_before_a_kill_is_not_asked_for_again(notebook, world):
    notebook.run("ask", prompt("use pay 5"))
    notebook.value("[run.pause(), run.session.approve(run.pending[0], {'item': '6'})]")
    notebook.kill()
    come_back(notebook)
    assert world.effects == []
    assert notebook.value("run.resume().status") == "done"
    assert world.effects == ["pay 6"]


def test_guarantee_7_same_call_after_an_interruption_waits_although_it_needs_no_approval(
    notebook, world
):
    world.die_in("send x")
    notebook.send("ask", prompt("use send x\nuse send x"))
    notebook.died()
    come_back(notebook)
    assert notebook.value(STATUSES) == [("send", "interrupted", 1), ("send", "waiting", 0)]
    assert "interrupted at step 3" in notebook.value("run.reason")
    assert world.effects == ["send x"]


def test_guarantee_3_tool_that_is_no_longer_safe_is_not_run_again(notebook, world):
    world.die_in("look a")
    notebook.send("ask", prompt("use look a"))
    notebook.died()
    notebook.cells["tools"] = notebook.cells["tools"].replace('(replay="safe")', "")
    come_back(notebook)
    assert notebook.value(STATUSES) == [("look", "interrupted", 1)]
    assert world.effects == ["look a"]


def test_guarantee_9_three_deaths_pause_the_run_and_an_edited_tool_lets_it_go_on(notebook, world):
    world.die_in("look a")
    notebook.send("ask", prompt("use look a"))
    notebook.died()
    for _ in range(2):
        notebook.start()
        for key in notebook.cells:
            notebook.send(key)
        notebook.died()
    come_back(notebook)
    assert notebook.value("run.status") == "paused"
    assert "died 3 times inside the tool 'look'" in notebook.value("run.reason")

    notebook.run("tools", notebook.cells["tools"].replace('act(f"look {item}")', '"mended"'))
    assert notebook.value("run.resume().output") == "mended"
    assert world.effects == ["look a"] * 3
