"""Where two of the rules about cells meet."""

import pytest

from support.waiting import until
from support.world import AGENT

pytestmark = pytest.mark.slow

CHEAP = AGENT.replace("support = ", "cheap = ").replace("test-model", "cheap-model")


def test_raising_the_limit_does_not_revive_an_old_line(notebook, world):
    notebook.run("limit", "support.max_turns = 1")
    notebook.run("a", "%%agent support\nuse look a\nuse send wrong")
    notebook.run("a", "%%agent support\nhello")
    notebook.run("limit", "support.max_turns = 10")
    notebook.run("b", "%%agent support\nbye")
    assert world.effects == ["look a"]


def test_edited_cell_does_not_take_the_answer_of_a_later_cell_with_that_text(any_notebook, server):
    for key, text in {"a": "no", "b": "between", "c": "yes"}.items():
        any_notebook.run(key, f"%%agent support\n{text}")
    assert not any_notebook.rerun("a", "%%agent support\nyes").reused
    assert server.last_prompts == ["yes"]


def test_agents_of_one_name_keep_their_own_runs_also_across_a_kill(notebook, server):
    notebook.run("a", "run = support.run('use pay 1\\nuse pay 2')")
    notebook.run("cheap", CHEAP)
    notebook.value("run.session.approve(run.pending[0])")
    until(lambda: server.count == 2)
    notebook.until("len(run.pending)")
    notebook.run("fork", "run.session.fork(1, name='fork', agent=cheap, output='hi');")
    notebook.kill()

    notebook.start().run_each("tools", "agent", "cheap")
    session = "Journal().sessions[0]"
    notebook.value(f"{session}.approve({session}.runs[0].pending[0])")
    notebook.until(f"{session}.runs[0].status == 'done'")
    notebook.value("Journal().session('fork').resume().status")
    assert [request["model"] for request in server.requests] == ["test-model"] * 3 + ["cheap-model"]


def test_approval_after_run_all_names_a_global_that_has_changed_since_the_gate(notebook, world):
    notebook.run("tools", "LIVE = 0\n" + notebook.cells["tools"].replace("+ effect", "* LIVE"))
    notebook.run("a", "%%agent support\nuse pay 1")
    notebook.cells["tools"] = notebook.cells["tools"].replace("LIVE = 0", "LIVE = 1")
    notebook.restart().run_all()
    run = "Journal().session('support').runs[0]"
    notebook.value(f"{run}.session.approve({run}.pending[0])")
    notebook.until(f"'`LIVE` changed' in ({run}.reason or '')")
    assert world.effects == []


def test_fork_is_the_same_after_an_edit_beyond_its_step(notebook, server):
    notebook.run("a", "%%agent support\nuse look a")
    notebook.run("b", "%%agent support\nlater")
    forks = (
        "talk = Journal().session('support')\n"
        "talk.fork(3, output='x').resume()\ntalk.fork(3, output='y', request_id='r').resume()"
    )
    notebook.run("forks", forks)
    notebook.run("b", "%%agent support\nedited")
    spent = server.count
    notebook.run("forks")
    assert server.count == spent


def test_cell_owns_the_prompts_of_its_pool_but_not_those_of_an_older_thread(notebook, server):
    threads = """
import queue, threading
from concurrent.futures import ThreadPoolExecutor
pool, jobs = ThreadPoolExecutor(1), queue.Queue()
def work():
    while True:
        support.run(jobs.get())
        jobs.task_done()
threading.Thread(target=work, daemon=True).start()
"""
    notebook.run("threads", threads)
    for _ in range(2):
        notebook.run("pooled", "pool.submit(support.run, 'one').result();")
    assert server.count == 1
    for _ in range(2):
        notebook.run("bystander", "jobs.put('two'); jobs.join()")
    assert server.count == 3


def test_closing_the_journal_between_two_prompts_of_a_cell_makes_them_no_less_two(notebook, server):
    source = """
for _ in range(2):
    with Journal("own.duckdb") as journal:
        Agent("a", model="test-model", journal=journal).run("same")
"""
    notebook.run("a", source)
    notebook.run("a")
    assert server.count == 2


def test_cells_that_steer_compact_and_reset_do_so_once(any_notebook, server):
    any_notebook.run("a", "%%agent support --to run\nuse look a")
    any_notebook.run("b", "run.session.steer('And then?').wait();")
    server.queue = ["We looked."]
    any_notebook.run("c", "run.session.compact();")
    any_notebook.run("d", "run.session.reset('Afresh.')")
    kinds = "[s.kind for s in run.session.steps if s.kind not in ('model', 'tool')]"
    assert any_notebook.value(kinds) == ["prompt", "prompt", "summary", "reset"]
    paid = server.count
    for cell in "bcd":
        any_notebook.rerun(cell)
    any_notebook.restart().run_all()
    assert any_notebook.value(kinds) == ["prompt", "prompt", "summary", "reset"]
    assert server.count == paid
