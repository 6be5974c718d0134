"""Workflows and batches under the cell rules, SIGKILL, and the command line."""

import json

import pytest

from durable_agent import Journal
from support.command import cli
from support.programs import run_script
from support.shop import FULFIL, SHOP
from support.unattended import write_notebook
from support.waiting import until
from support.world import SET_UP

pytestmark = pytest.mark.slow


def set_up(notebook):
    notebook.run("shop", SHOP)
    notebook.run("flow", FULFIL)
    return notebook


def test_cells_of_a_workflow_happen_once(any_notebook, world, server):
    notebook = set_up(any_notebook)
    assert "To send it (text, stars)" in notebook.run("run", 'run = fulfil.run("7")').text
    notebook.run("signal", 'run.session.signal("review", {"text": "Late!"}); run.wait();')
    notebook.cells["flow"] = FULFIL.replace("    reserve(", "    # First.\n    reserve(")
    results = notebook.restart().run_all()
    assert results["run"].reused
    assert notebook.value("run.output") == "heard Answer this review: Late!"
    assert (world.effects, server.count) == (["reserve 7", "charge 7"], 1)


def test_kill_in_a_task_then_edits_in_the_kernel(notebook, world):
    set_up(notebook)
    world.hold("charge 7")
    notebook.send("run", 'run = fulfil.run("7")')
    world.reached("charge 7")
    notebook.kill()
    world.release("charge 7")
    notebook.start().run_each("tools", "agent", "shop", "flow").idle()
    assert "may have run" in notebook.run("run").text
    notebook.run("say", "run.session.resolve(run.pending[0], output=Receipt(order='7', cents=9))")
    notebook.until("'review' in (run.reason or '')")

    notebook.run("flow", FULFIL.replace("reserve(order)", "reserve(order * 2)"))
    notebook.until("run.status == 'paused'")
    assert 'asks for reserve(order="77")' in notebook.value("run.reason")
    notebook.run("flow", FULFIL)
    notebook.run("run")
    notebook.run("shop", SHOP.replace("refund {", "give back {"))
    assert "Undone: charge" in notebook.run("undo", "run.rollback()").text
    assert world.effects == ["reserve 7", "charge 7", "give back 9"]


def test_batch_cell_is_stopped_killed_edited_and_run_again(notebook, world, server):
    cell = "batch = support.map([f'use look {n}' for n in ITEMS], concurrency=2).wait()"
    world.hold("look 1")
    world.hold("look 2")
    result = notebook.send("map", cell.replace("ITEMS", "range(6)"))
    notebook.shows(result, "1 of 6 done · 2 running · 3 queued")
    notebook.interrupt()
    notebook.finish(result, "KeyboardInterrupt")
    notebook.shows(result, "5 paused")
    result = notebook.send("map")
    notebook.shows(result, "2 running")
    notebook.kill()

    notebook.start().run_each("tools", "agent")
    world.reached("look 2", times=2)
    result = notebook.send("map", cell.replace("ITEMS", "[6, 3, 2, 1, 0]"))
    notebook.shows(result, "1 of 5 done")
    world.release("look 1")
    world.release("look 2")
    assert "5 of 5 done" in notebook.finish(result).text
    assert (sorted({*world.effects}), server.count) == ([f"look {n}" for n in "01236"], 10)
    notebook.run("agent", notebook.cells["agent"].replace("tools=", "instructions='New', tools="))
    notebook.run("map", error="AgentChanged")


def test_signals_and_verdicts_from_the_command_line(tmp_path, world):
    path = str(write_notebook(tmp_path / "shop.ipynb", SET_UP, SHOP, FULFIL, "fulfil.run('never')"))
    world.die_in("charge 7")
    journal = {"DURABLE_AGENT_JOURNAL": "shop.agent.duckdb"}
    run_script(SHOP + FULFIL + "fulfil.run('7', session='s')", -9, **journal)
    assert "durable-agent resolve --output JSON" in cli("resume", path, status=3)
    code = json.loads(cli("show", path, "s", "--json"))["steps"][2]["code"]
    cli("resolve", path, "s", code, status=2)
    cli("resolve", path, "s", code, "--output", '{"order": "7", "cents": 1}')
    until(lambda: "durable-agent signal" in cli("resume", path, status=3))
    assert "not JSON" in cli("signal", path, "s", "review", "Late", status=1)
    assert "required" in cli("signal", path, "s", "review", "{}", status=1)
    cli("signal", path, "s", "review", '{"text": "Late!"}')
    assert "heard Answer this review: Late!" in cli("resume", path)
    assert world.effects == ["reserve 7", "charge 7"]


PROACTIVE = """
from durable_agent import sleep, workflow, workflows

@workflow
def watch(lap: int = 0):
    sleep(0.2)
    support.run(f"use send {lap}")
    workflows.carry_on(lap + 1)
"""


def test_proactive_agent_is_kept_up_by_serve(tmp_path, world, background):
    start = "watch.start(request_id='watch', session='watch')"
    path = write_notebook(tmp_path / "watch.ipynb", SET_UP, PROACTIVE, start)
    run_script(PROACTIVE + start, DURABLE_AGENT_JOURNAL="watch.agent.duckdb")
    for laps in (2, 5):
        served = background("resume", str(path), "--serve")
        world.reached(f"send {laps}")
        served.terminate()
        assert served.wait() == 0, served.printed()
    assert world.effects == [f"send {lap}" for lap in range(len(world.effects))]
    assert len(Journal("watch.agent.duckdb").session("watch").runs) == 1
