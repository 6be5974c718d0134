"""A sandbox in a real kernel: reuse, restarts, and SIGKILL at any moment (guarantee 12)."""

import random
import signal
import time

import psutil
import pytest

from durable_agent import Journal
from durable_agent._client.verification import check
from durable_agent.tools import Sandbox
from support.notebook import Notebook
from support.paths import TESTS
from support.programs import run_script, start_script
from support.sandboxes import files_of, prompt, sandbox_processes, sh
from support.sizes import size
from support.waiting import until

pytestmark = pytest.mark.slow

IMPORTS = f"""import sys
sys.path.append({str(TESTS)!r})
from durable_agent import Agent
from durable_agent.testing import ScriptedModel, ToolCall
from durable_agent.tools import Sandbox
from support.sandboxes import follow
"""
SET_UP = """box = Sandbox(files="data", variables={"rates": rates})
analyst = Agent("analyst", model=ScriptedModel(follow), tools=[box])"""


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a.txt").write_text("one\n")
    return folder


@pytest.fixture
def notebook(tmp_path, data):
    opened = Notebook(tmp_path / "sales.ipynb")
    opened.cells = {
        "load": f"%load_ext durable_agent\n{IMPORTS}",
        "rates": "rates = [2]",
        "box": SET_UP,
    }
    yield opened
    opened.close()


def ask(name, *turns):
    return f"{name} = analyst.run({prompt(*turns)!r})"


def have_ended(processes):
    def is_running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_running, processes))


def test_reused_run_has_its_state_and_changed_inputs_redo_it(notebook, data):
    notebook.cells["ask"] = ask("run", "n = rates[0] * len(open('a.txt').read())", "n")
    notebook.start().run_all()
    notebook.restart().run_all()
    assert notebook.value("(run.reused, box.variable(run.session, 'n'))") == (True, 8)

    notebook.run("rates", "rates = [3]")
    shown = notebook.run_all()["ask"]
    notebook.shows(shown, "`rates` changed")
    assert notebook.value("(run.output, box.variable(run.session, 'n'))") == ("12", 12)

    (data / "a.txt").write_text("1")
    notebook.shows(notebook.run("ask"), "`data/` changed")
    assert notebook.value("run.output") == "3"
    (data / "a.txt").write_text("one\n")
    notebook.run("ask")
    assert notebook.value("(run.reused, box.variable(run.session, 'n'))") == (True, 12)


def test_apply_leaves_its_own_session_and_its_origin_up_to_date_but_no_other(notebook, data):
    notebook.cells |= {
        "count": ask("count", sh("wc -l < a.txt")),
        "ask": ask("run", "n = 1", sh("echo two >> a.txt")),
        "fork": "fork = run.session.fork(3)\nfork.resume()",
        "apply": "box.apply(fork)",
    }
    notebook.start().run_all()
    notebook.restart().run_all()
    assert files_of(data) == {"a.txt": "one\ntwo\n"}
    assert notebook.value("(run.reused, count.reused, count.output[0])") == (True, False, "2")


def test_killed_kernel_takes_its_sandbox_along_and_the_call_is_made_once(notebook, tmp_path):
    slow = "import time\nn += 1; open('log', 'a').write('x'); print('begun'); time.sleep(4)"
    turns = prompt("n = rates[0]", slow, "n, open('log').read()")
    notebook.cells["ask"] = f"run = analyst.start({turns!r})"
    notebook.start().run_all()
    notebook.until("len(run.steps) > 4 and bool(run.steps[4].__ref__.read(lambda s: s.printed))")
    started = sandbox_processes(notebook.pid)
    notebook.kill()
    until(lambda: have_ended(started), 3, "the sandbox to end")
    notebook.start().run_all()
    notebook.until("run.status == 'done'")
    assert len(started) == 3
    assert notebook.value("(run.output, run.steps[4].attempts)") == ("(3, 'x')", 2)


COUNTING = f"""{IMPORTS}
from pathlib import Path

def model(messages):
    turn = sum(m["role"] == "assistant" for m in messages)
    print("turn", file=sys.__stdout__, flush=True)
    if Path("stop").exists():
        return "Done."
    code = f"import time; print({{turn}}, file=open('log', 'a'), flush=True)"
    code += "; time.sleep(0.004); n += 1"
    return ToolCall("run_python", {{"code": code}})

box = Sandbox(variables={{"n": 0}})
agent = Agent("counter", model=ScriptedModel(model), tools=[box], journal="counting.duckdb")
agent.max_turns = 10**6
print("ready", flush=True)
agent.start("Count.", session="count", request_id="count").resume()
"""


@pytest.mark.timeout(1800)
def test_random_kills_leave_each_steps_change_exactly_once(tmp_path):
    kills, chance = size(200, 12), random.Random(12)
    for _ in range(kills):
        with start_script(COUNTING) as script:
            is_early = chance.random() < 0.2
            for _ in range(1 if is_early else 3):
                assert script.stdout.readline(), script.stderr.read()
            time.sleep(chance.uniform(0, 0.8 if is_early else 0.06))
            started = sandbox_processes(script.pid)
            script.send_signal(signal.SIGKILL)
        until(lambda started=started: have_ended(started), 20, "the sandbox to end")
    (tmp_path / "stop").touch()
    run_script(COUNTING)

    journal, box = Journal(tmp_path / "counting.duckdb"), Sandbox()
    session = journal.session("count")
    steps = [step for step in session.steps if step.kind == "tool"]
    assert {step.status for step in steps} == {"done"}
    assert files_of(box.files(session))["log"].split() == [*map(str, range(len(steps)))]
    assert box.variable(session, "n") == len(steps) >= kills // 2
    repeated = sum(step.attempts > 1 for step in steps)
    print(f"{kills} kills, {len(steps)} calls, {repeated} of them cut off and made again")
    assert repeated >= kills // 4
    journal.close()
    assert not check(journal.path).problems


APPLYING = f"""{IMPORTS}
import os, pathlib, signal
box = Sandbox(files="data")
agent = Agent("analyst", model=ScriptedModel(follow), tools=[box], journal="applying.duckdb")
edit = {prompt(sh("echo two >> a.txt; echo b > b.txt; echo c > c.txt"))!r}
run = agent.run(edit, request_id="edit")
print(run.stale, flush=True)
left = int(os.environ["MOVES"])

def die_at_a_move(event, arguments):
    global left
    if event == "os.rename" and "apply" in str(arguments[0]) and (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die_at_a_move)
box.apply(run.session)
"""


@pytest.mark.parametrize("moves", [1, 2, 3, 4])
def test_apply_that_is_killed_is_seen_whole_or_not_at_all(data, moves):
    run_script(APPLYING, status=-signal.SIGKILL, MOVES=str(moves))
    Sandbox(files="data")
    seen = {name: text for name, text in files_of(data).items() if name[0] != "."}
    applied = {"a.txt": "one\ntwo\n", "b.txt": "b\n", "c.txt": "c\n"}
    assert seen == ({"a.txt": "one\n"} if moves == 1 else applied)
    assert run_script(APPLYING, MOVES="0") == ["False"]
    assert files_of(data) == applied
