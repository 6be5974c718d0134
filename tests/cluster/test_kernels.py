"""Real kernels that share a journal, with each other and with a worker."""

import contextlib
import os
import re
from pathlib import Path

import psutil
import pytest

from durable_agent import Journal
from durable_agent._core.errors import DurableAgentError
from durable_agent._records.kernels import Kernel
from durable_agent._ui.cli.connection import KernelLine
from support.command import cli
from support.notebook import Notebook
from support.postgres import run_sql
from support.waiting import until
from support.world import SET_UP

pytestmark = pytest.mark.slow


@pytest.fixture
def open_notebook(tmp_path, url, postgres):
    """Its cells name the journal. At the end, nothing that was shown or kept has the password."""
    opened = []

    def open_notebook(name, *flags, agent=True, role="owner"):
        public = url.replace(f"owner:{postgres.password}", role)
        notebook = Notebook(tmp_path / f"{name}.ipynb")
        notebook.cells["journal"] = " ".join(
            ["%load_ext durable_agent\n%agent journal", public, *flags]
        )
        notebook.cells |= {"agent": SET_UP} if agent else {}
        opened.append(notebook)
        return notebook.start(DURABLE_AGENT_USER=name).run_each(*notebook.cells)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGPASSWORD", postgres.password)
        yield open_notebook
    for notebook in opened:
        notebook.close()
    kept = [path for path in Path(os.environ["XDG_DATA_HOME"]).rglob("*") if path.is_file()]
    shown = [repr(notebook._results) for notebook in opened]
    assert postgres.password not in "".join([*shown, *(path.read_text() for path in kept)])
    assert list(tmp_path.glob("*.duckdb")) == []


def ask(notebook, method, **params):
    """As the extension does."""
    born = psutil.Process(notebook.pid).create_time()
    kernel = Kernel(notebook.pid, born, notebook.manager.connection_file)
    with contextlib.closing(KernelLine(kernel)) as line:
        return line.call(method, **params)


def session_of(journal, notebook):
    [found] = [s for s in journal.sessions if re.fullmatch(rf"{notebook}-\w+/support", s.name)]
    return found


def click(notebook, session, **command):
    specs = [{"id": "panel", "session": session.__ref__.id}]
    ask(
        notebook,
        "command",
        board=session.__ref__.id,
        specs=specs,
        command={"panel": "panel", **command},
    )


def test_each_notebook_has_its_own_conversations_and_requests(open_notebook, url, server, world):
    ada, ben = open_notebook("ada"), open_notebook("ben")
    for notebook in (ada, ben):
        assert not notebook.run("one", "%%agent support\nuse look 1").reused
        notebook.run("alone", "support.run('use look 2')")
    assert world.effects == ["look 1", "look 2"] * 2
    journal = Journal(url)
    home = session_of(journal, "ada").name
    assert home in ada.run("show", "%agent show support").text
    assert ada.value("Journal().session('support').name") == home

    ada.run("first", "%%agent support --session team\nfrom ada")
    ben.run("first", "%%agent support --session team\nfrom ben")
    assert "goes at its end" in ada.run("first", "%%agent support --session team\nedited").text
    assert server.last_prompts == ["from ada", "from ben", "edited"]
    assert ada.run("first").reused
    ada.run("first", "%%agent support --session team\nedited again")
    assert server.last_prompts == ["from ada", "from ben", "edited again"]

    # Renamed while it is open, and then while it is closed.
    ada.path = ada.path.rename(ada.path.with_name("open.ipynb"))
    ask(ada, "hello", root=str(ada.path.parent), path="open.ipynb")
    ada.close(now=False)
    ada.path = ada.path.rename(ada.path.with_name("closed.ipynb"))
    again = ada.start().run_each("journal", "agent").run("one")
    assert again.reused and home in again.text

    ben.path = ben.path.with_name("ada.ipynb")  # a copy, under the name that has become free
    assert home not in ben.restart().run_each("journal", "agent").run("one").text
    assert world.effects[4:] == []  # its conversations are forks of the original's


def test_a_kernel_takes_up_and_commands_its_own_runs_alone(open_notebook, url, world):
    ada, ben = open_notebook("ada"), open_notebook("ben")
    journal = Journal(url)
    for notebook in (ada, ben):
        world.hold(f"look {notebook.path.stem}")
        notebook.send("ask", f"%%agent support\nuse look {notebook.path.stem}")
        world.reached(f"look {notebook.path.stem}")
    ada.kill(), ben.kill()
    ada.start().run_each("journal", "agent")
    world.reached("look ada", times=2)
    ada.run("remote", "Agent('support', model='m', journal=Journal(execute=False)).start('hi')")
    mine, theirs = (session_of(journal, name).runs[0] for name in ("ada", "ben"))
    counts = ask(ada, "overview")
    assert [counts[each] for each in ("running", "waiting", "others_waiting")] == [1, 0, 1]
    assert len(counts["rows"]) == 3
    shown = ada.run("show", f"%agent show {theirs.session.name}")
    assert "It waits for the notebook or script that sent it" in shown.text

    ask(ada, "act", session=None, action="pause")
    until(lambda: mine.status == "paused")
    assert theirs.status == "waiting"
    journal.session("support-1").runs[0].cancel()
    world.release("look ada"), world.release("look ben")
    ada.run("resume", "%agent resume")
    assert mine.wait(30).output == "did look ada"
    ask(ada, "act", session=None, action="cancel")
    assert (theirs.status, world.effects.count("look ben")) == ("waiting", 1)

    # The only kernel on this journal is another notebook's.
    ada.run("gate", "%%agent support\nuse pay ada")
    said = cli("resume", str(ben.path))
    assert "did look ben" in said and "pay" not in said
    assert world.effects.count("look ben") == 2
    ben.start().run_each("journal", "agent").run("gate", "%%agent support\nuse pay ben")
    ben.close(now=False)
    cli("approve", str(ben.path), "support", theirs.session.runs[1].pending[0].code)
    assert "did pay ben" in cli("resume", str(ben.path))
    cli("approve", str(ada.path), "support", mine.session.runs[1].pending[0].code)
    assert "heard hello" in cli("send", str(ada.path), "support", "hello", "--wait")


def test_stop_pauses_a_remote_run_and_a_restart_does_not(open_notebook, fleet, url, world):
    fleet.start()
    ada = open_notebook("ada", "--remote")
    world.hold("look 1"), world.hold("look 2")
    cell = ada.send("ask", "%%agent support\nuse look 1\nuse look 2\nuse look 3")
    world.reached("look 1")
    [run] = session_of(Journal(url), "ada").runs
    ada.interrupt()
    ada.finish(cell, "KeyboardInterrupt")
    until(lambda: run.status == "paused")
    world.release("look 1")

    ada.send("ask")
    world.reached("look 2")
    ada.restart().run_each("journal", "agent").idle()
    world.release("look 2")
    assert run.wait(30).output == "did look 1 | did look 2 | did look 3"
    assert ada.run("ask").reused

    world.hold("look 4")
    ada.send("more", "%%agent support\nuse look 4")
    world.reached("look 4")
    fleet.workers[0].kill()
    world.release("look 4")
    fleet.start()
    until(lambda: len(run.session.runs) == 2)
    run.session.runs[1].wait(30)
    assert "The process died during step 11" in ada.run("show", "%agent show support").text


def test_a_notebook_with_no_agent_follows_steers_decides_and_forks(
    open_notebook, url, postgres, server, world, tmp_path
):
    ada, ben = open_notebook("ada"), open_notebook("ben", agent=False)
    ada.run("ask", "%%agent support\nuse pay 1\nuse pay 2")
    session = session_of(Journal(url), "ada")
    shown = ben.run("show", f"%agent show {session.name}")
    assert "Waiting for approval" in shown.text and "not defined" not in shown.text
    click(ben, session, type="approve", step=session.steps[2].id, arguments=None)
    ben.shows(shown, "approved by ben (owner)")
    [gate] = until(lambda: [s for s in session.runs[0].pending if s.number == 5])

    run_sql(url, f"CREATE ROLE guest LOGIN PASSWORD '{postgres.password}'")
    run_sql(url, "GRANT USAGE ON SCHEMA durable_agent TO guest")
    run_sql(url, "GRANT SELECT ON ALL TABLES IN SCHEMA durable_agent TO guest")
    guest = open_notebook("guest", agent=False, role="guest")
    with pytest.raises(DurableAgentError, match="'guest' may only look"):
        click(guest, session, type="deny", step=gate.id, reason="")
    assert [row["number"] for row in ask(guest, "inbox")["rows"]] == [5]

    server.queue.append(reply := server.hang("Both are settled, and I can say a little more"))
    click(ben, session, type="steer", text="be brief")
    click(ben, session, type="deny", step=gate.id, reason="no")
    ben.shows(shown, "denied by ben (owner)")

    def streamed():
        return ask(ben, "timeline", name=session.name)["rows"][-1]["streaming"] or ""

    until(lambda: "Both are settled" in streamed(), timeout=10)
    assert server.last_prompts[-1] == "be brief"
    reply.chunks[-1].set()
    session.runs[0].wait(30)
    click(ben, session, type="fork", step=session.steps[2].id, output="refused")
    [fork] = until(lambda: [s for s in Journal(url).sessions if s.parent])
    assert (fork.steps[2].output, fork.steps[2].decided_by) == ("refused", "ben (owner)")
    assert world.effects == ["pay 1"]
    ada.run("fork", f"print(Journal().session({fork.name!r}).resume().pending)")
    assert fork.runs[0].pending[0].input == {"item": "2"}
    session.export(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "approved by ben (owner)" in page and "denied by ben (owner)" in page

    ben.restart(DURABLE_AGENT_USER="ben").run("load", "%load_ext durable_agent\n%agent crash")
    assert len(ask(ben, "overview")["rows"]) == 2


def test_a_password_in_a_cell_goes_no_further(open_notebook, url, postgres):
    ada = open_notebook("ada")
    said = ada.run("journal", f"%agent journal {url} --remote").text
    assert "Its password is saved with this notebook" in said
    ada.run("ask", "%%agent support --background\nhello")
    ada.run("look", "%agent\nJournal(), Journal().path, support")
    ada.run("typo", f"%agent journal {url}_typo", error="Unreachable")
    ada.run("quote", f"%agent journal '{url}", error="InvalidInput")
    ada.run("scheme", f"%agent journal {url.replace('postgresql', 'postgress')}", "InvalidInput")
    ada.run("variable", f"typo = '{url}_typo'")  # a traceback quotes the cell that fails
    ada.run("python", "Journal(typo)", error="Unreachable")
    assert len(ask(ada, "overview")["rows"]) == 1
