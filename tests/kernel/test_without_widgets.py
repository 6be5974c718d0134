"""nbclient, nbconvert and the terminal."""

import re
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from durable_agent import Journal
from support.unattended import execute, shown, write_notebook
from support.world import SET_UP

pytestmark = pytest.mark.slow


def test_gate_does_not_hang_nbclient_and_its_printed_line_approves_it(tmp_path, server, world):
    cells = [SET_UP, "%%agent support --to run\nuse look a\nuse pay 5"]
    path = write_notebook(tmp_path / "desk.ipynb", *cells)
    timeline = execute(path)[1]
    assert re.search(r"3 ●● look +done", timeline)
    assert re.search(r"5 ○○ pay +waiting", timeline)
    [line] = re.findall(r"To approve: (.*)\. To refuse", timeline)

    write_notebook(path, *cells, "run.wait()")
    assert "NotFinished" in execute(path, succeeds=False)
    write_notebook(path, *cells, line + "\nrun.wait();")
    assert "did look a | did pay 5" in execute(path)[1]
    assert (server.count, world.effects) == (3, ["look a", "pay 5"])


def test_nbclient_and_jupyterlab_share_the_journal_beside_an_oddly_named_notebook(
    tmp_path, open_notebook, server
):
    folder = tmp_path / "Ann's notes"
    (folder / "elsewhere").mkdir(parents=True)
    notebook = open_notebook(name=folder / "Übung 1 (final).v2.ipynb")
    notebook.run("a", "%%agent support\none")
    notebook.run("move", "%cd elsewhere")
    notebook.run("b", "%%agent support\ntwo")
    notebook.close(now=False)

    inherited = str(folder / "another.ipynb")
    texts = execute(notebook.path, sys.executable, cwd=tmp_path, JPY_SESSION_NAME=inherited)
    assert ["answered 20" in text for text in texts[2:]] == [True, False, True]
    assert server.count == 2
    assert [p.name for p in tmp_path.rglob("[!.]*.duckdb")] == ["Übung 1 (final).v2.agent.duckdb"]


def test_notebook_is_found_by_its_cells_and_twins_are_an_error(tmp_path):
    path = write_notebook(tmp_path / "one.ipynb", SET_UP, "%%agent support\nhi")
    write_notebook(tmp_path / "unrelated.ipynb", SET_UP, "%%agent support\nbye")

    def run():
        client = NotebookClient(nbformat.read(path, 4), allow_errors=True)
        return client.execute().cells[1].outputs[-1]

    assert "Journal: one.agent.duckdb" in run().data["text/plain"]
    write_notebook(tmp_path / "twin.ipynb", SET_UP, "%%agent support\nhi")
    assert re.search(r"'one.ipynb', 'twin.ipynb'.*%agent journal PATH", run().evalue)


def test_exported_html_has_the_timeline_and_markup_stays_text(tmp_path):
    prompt = "**bold** <script>alert(1)</script> ![x](http://127.0.0.1:9/x.png) [y](javascript:z)"
    path = write_notebook(tmp_path / "desk.ipynb", SET_UP, f"%%agent support\n{prompt}")
    execute(path)
    timeline = shown(path, "text/html")[1]
    assert 'data-step="2" data-status="done"' in timeline
    assert "<strong>bold</strong> &lt;script&gt;" in timeline
    assert not re.search(r'<script|<img|href="javascript', timeline)
    assert 'data-step="2"' in HTMLExporter().from_filename(str(path))[0]


def test_terminal_prints_a_timeline_and_approves_from_code(tmp_path, world):
    (tmp_path / "desk.py").write_text(SET_UP.partition("\n")[2])
    typed = (
        "%load_ext durable_agent\n%run desk.py\n%%agent support --to run\nuse pay 5\n\n\n"
        "run.session.approve(run.pending[0])\nrun.wait()\n%agent\n"
    )
    command = [sys.executable, "-m", "IPython", "--simple-prompt", "--no-confirm-exit"]
    printed = subprocess.run(command, input=typed, capture_output=True, text=True).stdout
    assert re.search(r"3 ○○ pay +waiting.*3 ●● pay +done.*support +done", printed, re.DOTALL)
    assert world.effects == ["pay 5"]
    assert [session.name for session in Journal().sessions] == ["support"]
