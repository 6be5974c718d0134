"""A copy of a notebook is a fork of it, and a journal that has moved is followed."""

import shutil

import nbformat
import pytest

from support.notebook import Notebook
from support.unattended import execute, write_notebook
from support.world import SET_UP

pytestmark = pytest.mark.slow

REFUND = "%%agent support --to run\nuse look a\nuse pay 5"
APPROVE = "run.session.approve(run.pending[0]); run.wait();"


def effects_below(folder):
    return sorted(
        line for file in folder.rglob("effects") for line in file.read_text().splitlines()
    )


@pytest.fixture
def open_copy():
    opened = []

    def open_one(original, path):
        path.parent.mkdir(exist_ok=True)
        opened.append(copy := Notebook(path, copy_of=original))
        return copy.start()

    yield open_one
    for copy in opened:
        copy.close()


@pytest.mark.parametrize("name", ["desk-Copy1.ipynb", "elsewhere/other.ipynb"])
def test_guarantee_7_covers_a_copy_and_its_finished_calls_are_free(
    notebook, open_copy, tmp_path, server, name
):
    notebook.run("refund", REFUND)
    copy = open_copy(notebook, tmp_path / name)
    assert "Waiting for approval" in copy.run_all()["refund"].text
    assert (server.count, effects_below(tmp_path)) == (2, ["look a"])

    notebook.run("approve", APPROVE)
    copy.value("run.session.approve(run.pending[0])")
    copy.until("run.status == 'waiting' and len(run.pending)")
    assert copy.value("run.session.approve_all()") == []
    assert "desk.agent.duckdb" in copy.run("refund").text
    assert effects_below(tmp_path) == ["look a", "pay 5"]


def test_copy_whose_original_cannot_be_reached_says_so_before_anything_is_spent(tmp_path, server):
    original = write_notebook(tmp_path / "desk.ipynb", SET_UP, "%%agent support\nuse send a")
    execute(original)
    (tmp_path / "theirs").mkdir()
    copy = tmp_path / "theirs" / shutil.copy(original, tmp_path / "theirs")
    said = execute(copy, succeeds=False, XDG_DATA_HOME=str(tmp_path / "their home"))
    assert "cannot be reached" in said
    assert (server.count, effects_below(tmp_path)) == (2, ["send a"])


@pytest.mark.parametrize("name", ["renamed", "done/first"])
def test_notebook_follows_the_journal_that_it_shares(tmp_path, server, world, name):
    (tmp_path / "done").mkdir()
    prompt = "support.run('use send a', request_id='refund 1');"
    execute(write_notebook(tmp_path / "first.ipynb", SET_UP, prompt))
    share = "%agent journal first.agent.duckdb"
    second = write_notebook(tmp_path / "second.ipynb", SET_UP, share, prompt)
    execute(second)
    for suffix in (".ipynb", ".agent.duckdb"):
        (tmp_path / f"first{suffix}").rename(tmp_path / f"{name}{suffix}")
    execute(second)
    assert (server.count, world.effects) == (2, ["send a"])
    assert not (tmp_path / "first.agent.duckdb").exists()


def test_running_a_notebook_again_leaves_its_saved_outputs_as_they_are(tmp_path, server):
    cells = [
        "%%agent support\nuse look a",
        "%%agent support\nuse send b",
        "run = support.run('use look c')",
        "batch = support.map(['one', 'two']).wait()",
    ]
    path = write_notebook(tmp_path / "desk.ipynb", SET_UP, *cells)
    saved = []
    for _ in range(2):
        execute(path)
        saved.append([cell.outputs for cell in nbformat.read(path, 4).cells])
    assert all(saved[0][1:])
    assert saved[1] == saved[0]
    assert server.count == 8
