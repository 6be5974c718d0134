"""`durable-agent`, as a process of its own."""

import json
import os
import re
import shlex
import signal

import nbformat
import pytest

from durable_agent._records import kernels
from support.command import cli
from support.server import error
from support.unattended import execute, write_notebook
from support.waiting import until
from support.world import AGENT, SET_UP

pytestmark = pytest.mark.slow


def shown(target, session="support"):
    return json.loads(cli("show", target, session, "--json"))


def killed_in_a_reply(notebook, server, prompt):
    server.queue = [server.hang()]
    notebook.send("ask", f"%%agent support\n{prompt}")
    until(lambda: server.count)
    notebook.kill()


def test_commands_go_through_a_kernel_that_is_busy_and_holds_the_file(
    notebook, server, world, background
):
    world.hold("look slow")
    notebook.run("ask", "%%agent support\nuse look slow use pay a use pay b")
    notebook.send("busy", "act('look slow')")
    world.reached("look slow", times=2)
    watchers = [background("watch", "desk.ipynb", *more) for more in ([], ["support", "--json"])]
    until(lambda: all("waiting" in watcher.printed() for watcher in watchers))

    [listed] = json.loads(cli("sessions", "desk.agent.duckdb", "--json"))
    assert (listed["name"], listed["status"], listed["steps"]) == ("support", "waiting", 5)
    first, second = re.findall(
        r"To approve: durable-agent (.*)", cli("show", "desk.ipynb", "support")
    )
    assert "Approved step 4" in cli(*shlex.split(first), "--arguments", '{"item": "z"}')
    cli("deny", *shlex.split(second)[1:], "--reason", "too dear")
    cli("send", "desk.ipynb", "support", "-", input="and then?")
    world.reached("pay z")
    world.release("look slow")

    until(lambda: "done: heard and then?" in watchers[0].printed())
    until(lambda: '"answer": "heard and then?"' in watchers[1].printed())
    assert re.search(r"support +4 ●● pay +done", watchers[0].printed())
    events = [json.loads(line) for line in watchers[1].printed().splitlines()]
    assert [e["status"] for e in events if e.get("step") == 5] == ["waiting", "denied"]
    assert "too dear" in shown("desk.ipynb")["runs"][0]["output"]


def test_decision_reaches_an_idle_kernel_and_its_prompt_is_no_cells(open_notebook, server, world):
    notebook = open_notebook("missing")
    output = notebook.run("ask", "%%agent support\nuse pay a")
    cli("approve", "desk.ipynb", "support", shown("desk.ipynb")["steps"][2]["code"])
    notebook.shows(output, "· done")
    assert "done: heard more" in cli("send", "desk.ipynb", "support", "more", "--wait")
    cli("send", "desk.ipynb", "other", "use pay b", "--agent", "support", "--wait", status=3)

    notebook.rerun("next", "%%agent support\nlast")
    assert server.last_prompts == ["use pay a", "more", "last"]


def test_resume_runs_only_the_set_up_and_tells_waiting_from_failed_and_done(
    notebook, server, world
):
    notebook.run("other", "act('not set-up')")
    killed_in_a_reply(notebook, server, "use look a\nuse pay b")
    saved = notebook.path.read_bytes()
    moved = notebook.path.rename(notebook.path.with_name("moved.ipynb"))
    assert "desk.agent.duckdb holds the same prompts" in cli("resume", moved.name, status=1)
    moved.rename(notebook.path)
    printed = cli("resume", "desk.ipynb", status=3)
    assert "set-up statements of cells: 1, 2." in printed
    [line] = re.findall(r"To approve: durable-agent (.*)", printed)
    assert "No kernel has its agent" in cli(*shlex.split(line))

    server.queue = [error(401, "Incorrect API key")]
    assert "OPENAI_API_KEY" in cli("resume", "desk.ipynb", status=4)
    assert "done: did look a | did pay b" in cli("resume", "desk.ipynb")
    assert world.effects == ["not set-up", "look a", "pay b"]
    assert (notebook.path.read_bytes(), kernels.using([notebook.journal])) == (saved, [])


def test_resume_restarts_a_kernel_that_dies_and_leaves_a_crash_loop_paused(notebook, server, world):
    killed_in_a_reply(notebook, server, "use look a")
    world.die_in("look a")
    assert "died 3 times inside the tool" in cli("resume", "desk.ipynb", status=3)
    (world.folder / "die look a").unlink()
    cli("resume", "desk.ipynb", "--paused")
    assert world.effects == ["look a"] * 4


def test_serve_stays_up_for_approvals_and_prompts_through_a_kill(tmp_path, world, background):
    named = SET_UP.replace(AGENT, AGENT.replace("tools=", "journal='named.duckdb', tools="))
    execute(write_notebook(tmp_path / "desk.ipynb", named, "%%agent support\nuse pay a"))
    serving = background("resume", "desk.ipynb", "--serve")
    [kernel] = until(lambda: kernels.using([tmp_path / "named.duckdb"]))
    os.kill(kernel.pid, signal.SIGKILL)
    until(lambda: kernels.using([tmp_path / "named.duckdb"]) not in ([], [kernel]))

    cli("approve", "desk.ipynb", "support", shown("desk.ipynb")["steps"][2]["code"])
    cli("send", "named.duckdb", "support", "use send b")
    until(lambda: "done: did send b" in serving.printed())
    serving.terminate()
    assert (serving.wait(), kernels.using([tmp_path / "named.duckdb"])) == (0, [])
    assert world.effects == ["pay a", "send b"]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ("assert not Path('second time').exists()", "cell 2, which failed with AssertionError"),
        ("Path('second time').exists() and os.kill(os.getpid(), 9)", "cell 2, which killed the"),
        ("support.run(str(Path('second time').exists()))", "no new run starts during set-up"),
    ],
)
def test_set_up_cell_that_fails_dies_or_prompts_stops_resume(tmp_path, server, last, words):
    cells = [SET_UP, f"support.max_turns = 9\n{last}", "%%agent support\nuse pay a"]
    path = write_notebook(tmp_path / "desk.ipynb", *cells)
    content = nbformat.read(path, 4)
    content.cells[1].metadata["tags"] = ["durable-setup"]
    nbformat.write(content, path)
    execute(path)
    cli("approve", "desk.ipynb", "support", shown("desk.ipynb")["steps"][2]["code"])
    spent = server.count
    (tmp_path / "second time").touch()
    assert words in cli("resume", "desk.ipynb", status=1)
    assert (server.count, shown("desk.ipynb")["steps"][2]["attempts"]) == (spent, 0)
