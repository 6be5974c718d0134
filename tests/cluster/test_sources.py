"""How a worker gets its agents. Loading changes a process for good, so each load has its own."""

import json
import multiprocessing
import os
from pathlib import Path

import nbformat
import pytest

from support.notebook import Notebook

pytestmark = pytest.mark.slow

IMPORTS = """\
from durable_agent import Agent, Document, task, tool, workflow
from durable_agent.testing import ScriptedModel, ToolCall
"""
AGENT = 'support = Agent("support", model=ScriptedModel(["Hello."]))\n'
BY_EXTENSION = {"tags": ["durable-setup"], "durable_agent": {"setup": "auto"}}
BY_USER = {"tags": ["durable-setup"]}

# Runs in a fork of a process that has the imports behind it.
LOAD = """
import json, os, sys, tempfile
from pathlib import Path
from durable_agent import DurableAgentError, Journal
from durable_agent._api import host
from durable_agent._ui.cli.sources import load

os.environ.clear()
os.environ.update(environment)
os.chdir(folder)
sys.path[:] = [place for place in sys.path if place]
tempfile.tempdir = None
try:
    agents = {agent.name: agent for agent in load(source, Path(folder, "worker.duckdb"))}
    outcome = eval(expression)
except DurableAgentError as error:
    outcome = str(error)
Path(answer).write_text(json.dumps(outcome))
"""


@pytest.fixture(scope="module")
def forks():
    context = multiprocessing.get_context("forkserver")
    heavy = ["_api.agent", "_cli.setup_shell", "_cli.sources", "testing"]
    context.set_forkserver_preload([f"durable_agent.{name}" for name in heavy])
    return context


@pytest.fixture
def load(forks, tmp_path, tmp_path_factory):
    """The value of an expression after the load, or else the error's text."""

    def in_a_process(source, expression="list(agents)"):
        answer = tmp_path_factory.mktemp("answer") / "answer.json"
        names = {"source": source, "expression": expression, "environment": dict(os.environ)}
        names |= {"folder": str(tmp_path), "answer": str(answer)}
        process = forks.Process(target=exec, args=(LOAD, names), daemon=True)
        process.start()
        process.join()
        return json.loads(answer.read_text())

    return in_a_process


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def cell(source, metadata=None, **fields):
    return nbformat.v4.new_code_cell(source, metadata=metadata or {}, **fields)


def notebook(*cells, name="shop.ipynb"):
    made = [cell(each) if isinstance(each, str) else each for each in cells]
    return write(name, nbformat.writes(nbformat.v4.new_notebook(cells=made)))


def test_file_runs_as_a_module_beside_its_neighbours(load):
    write("app/wording.py", "BRIEF = 'Be brief.'")
    source = f"""{IMPORTS}{AGENT}
from wording import BRIEF
support = Agent("support", model=ScriptedModel(["Hi."]), instructions=BRIEF)
if __name__ == "__main__":
    raise SystemExit
"""
    expression = """[
        agents["support"] is sys.modules["shop"].support,
        agents["support"].instructions,
        agents["support"].run("Hello").output,
    ]"""
    assert load(write("app/shop.py", source), expression) == [True, "Be brief.", "Hi."]
    assert [path.name for path in Path().rglob("*.duckdb")] == ["worker.duckdb"]


def test_module_is_found_in_the_working_folder(load):
    write("shop/flows.py", f"{IMPORTS}@workflow\ndef refund(order: int): ...")
    write("shop/agents.py", f"{IMPORTS}from . import flows\n{AGENT}")
    assert load("shop.agents") == ["refund", "support"]


@pytest.mark.parametrize("line", ['support.run("Hi")', 'support.map(["Hi"])'])
def test_prompt_while_loading_is_refused_with_nothing_written(load, line):
    error = load(write("shop.py", f"{IMPORTS}{AGENT}{line}"))
    assert f"line 4, in <module>\n    {line}" in error
    assert 'if __name__ == "__main__":' in error
    assert "a cell of its own" in load(notebook(IMPORTS, AGENT + line))
    assert not list(Path().glob("*.duckdb*"))


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("gone.py", "", "There is no file gone.py."),
        ("gone.ipynb", "", "There is no file gone.ipynb."),
        ("postgresql://ann:secret@localhost/db", "", "There is no file postgresql://"),
        ("app.gone", "", "There is no module app.gone,"),
        ("gone.shop", "", "There is no module gone,"),
        pytest.param("x" * 300 + ".py", "", "cannot be read: File name too long.", id="unreadable"),
        ("app", "", "app is a folder."),
        ("app/", "", "app/ is a folder."),
        ("app/queue.py", "", "Rename the file."),
        ("app/shop.py", "x = 1", "app/shop.py defines no agent or workflow."),
        ("app/shop.py", "x = = 1", "shop.py is not valid Python."),
        ("app/shop.py", "import sys; sys.exit(0)", "shop.py exited while it was loading."),
        ("app.shop", "import absent", "ModuleNotFoundError: No module named 'absent'"),
    ],
)
def test_bad_source_gets_a_clear_error(load, source, text, expected):
    write("app/shop.py", text), write("app/queue.py", text)
    error = load(source)
    assert expected in error
    assert not any(word in error for word in ("durable_agent", "importlib", "secret"))


def test_traceback_has_only_the_users_frames(load):
    source = f"""{IMPORTS}
try:
    Agent("support", model=5)
except ValueError as error:
    raise RuntimeError("No model.") from error
"""
    error = load(write("shop.py", source))
    files = [line.split('"')[1] for line in error.splitlines() if line.startswith("  File")]
    assert files == [str(Path("shop.py").absolute())] * 2
    assert "\nInvalidInput: The agent 'support'" in error
    assert error.endswith("RuntimeError: No model.")


SHOP = [
    f"%load_ext durable_agent\n{IMPORTS}from pydantic import BaseModel",
    '''
class Seen(Document):
    items: list[str] = []

class Verdict(BaseModel):
    """What became of it."""
    ok: bool

class Declined(Exception): ...

@tool(replay="safe")
def look(item: str) -> str: ...
''',
    """
replies = [[ToolCall("look", {"item": "hat"})], '{"ok": true}']
support = Agent("support", model=ScriptedModel(replies), tools=[look], output_type=Verdict)
""",
    '''
@tool(replay="safe")
def look(item: str, seen: Seen) -> str:
    """Defined again, after the agent."""
    seen.items.append(item)
    return "found"
''',
    """%%time
@task
def charge() -> None:
    raise Declined("No funds.")

@workflow
def sell(item: str) -> str:
    try:
        charge()
    except Declined as error:
        return f"{error} {support.run(item).output!r}"
""",
    'support.instructions = "Be brief."',
]


def test_cells_give_the_agents_that_they_give_in_a_kernel(load, tmp_path):
    kernel = Notebook(tmp_path / "kernel.ipynb").start(XDG_DATA_HOME=str(tmp_path / "laptop"))
    try:
        for index, source in enumerate(SHOP):
            kernel.run(f"cell{index}", source)
        theirs = kernel.value(
            "{a.name: a.__definition__().spec.fingerprint for a in (support, sell)}"
        )
    finally:
        kernel.close()
    expression = """[
        {name: agent.__definition__().spec.fingerprint for name, agent in agents.items()},
        agents["sell"].run("hat").output,
        agents["support"].run("hat").session.document(sys.modules["__main__"].Seen).items,
    ]"""
    source = notebook(*SHOP[:3], cell(SHOP[3], BY_USER), *SHOP[4:])
    assert load(source, expression) == [theirs, "No funds. Verdict(ok=True)", ["hat"]]


def test_cells_have_ipython_but_not_the_kernels_host(load, tmp_path, monkeypatch):
    for name in ("HOME", "IPYTHONDIR", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    Path("home").mkdir()
    write("app/wording.py", "BRIEF = 'Be brief.'")
    source = notebook(
        "%load_ext durable_agent\n%reload_ext durable_agent\n%agent journal other.duckdb",
        f"{IMPORTS}import asyncio, wording\n%env TONE=kind\n!echo made > made.txt",
        "tone = %env TONE\nwords = await asyncio.sleep(0, f'{wording.BRIEF} Be {tone}.')",
        'support = Agent("support", model=ScriptedModel([]), instructions=words)',
        cell("%%agent support\nRefund it all.", BY_USER),
        cell("%%time\n%%agent support\nRefund it all.", BY_USER),
        "raise RuntimeError('This is no set-up cell.')",
        name="app/shop.ipynb",
    )
    expression = "[agents['support'].instructions, host.current().journal().name]"
    assert load(source, expression) == ["Be brief. Be kind.", "worker.duckdb"]
    assert Path("app/made.txt").read_text() == "made\n"
    assert not [*Path("home").iterdir(), *Path().rglob("*.duckdb")]


@pytest.mark.parametrize("mark", [{"metadata": BY_EXTENSION}, {"execution_count": 1}])
def test_drafts_are_left_out_where_the_notebook_was_never_run(load, mark):
    used = [cell(source, **mark) for source in (IMPORTS, AGENT, "support.max_turns = 5")]
    source = notebook(*used, "support.max_turns = 6")
    assert load(source, "agents['support'].max_turns") == 5


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\n1 / 0", 'failed.\n\nTraceback (most recent call last):\n  File "<cell 3, '),
        ("x = = 1", "is not valid Python."),
        ("exit()", "exited while it was loading."),
        ("%%capture\n1 / 0", "failed."),
        ("%no_such_magic", "failed."),
    ],
)
def test_failing_cell_is_named_and_stops_the_rest(load, source, expected):
    title = nbformat.v4.new_markdown_cell("# Shop")
    error = load(notebook(title, IMPORTS + AGENT, cell(source, BY_USER), cell("!touch x", BY_USER)))
    assert error.startswith(f"Cell 3 of shop.ipynb {expected}")
    assert "site-packages" not in error
    assert not Path("x").exists()


def test_notebook_without_agents_is_refused(load):
    assert "Tag those that do durable-setup." in load(notebook("x = 1"))
    assert "defines no agent or workflow" in load(notebook("%load_ext durable_agent"))
    assert "cannot be read as a notebook" in load(write("shop.ipynb", "{"))
    text = Path(notebook(IMPORTS, AGENT)).read_text().replace('"cell_type": "code",', "", 1)
    assert "cell 1 has no source, or no known cell_type" in load(write("shop.ipynb", text))
