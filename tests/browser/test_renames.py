"""A journal stays with its notebook."""

import shutil

import nbformat
import pytest
from playwright.sync_api import expect

from support.lab import button
from support.unattended import execute, write_notebook
from support.waiting import until
from support.world import SET_UP

pytestmark = pytest.mark.slow


def journals(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("[!.]*.duckdb"))


def test_rename_and_move_lose_nothing_even_with_a_call_in_flight(lab, page, server, world):
    (lab.folder / "done").mkdir()
    lab.write("Untitled.ipynb", SET_UP, "%%agent support\nuse send a\nuse pay b")
    notebook = lab.open(page, "Untitled.ipynb")
    notebook.rename("Untitled.ipynb", "first.ipynb")
    world.hold("send a")
    notebook.run(0)
    output = notebook.send(1)
    world.reached("send a")
    assert journals(lab.folder) == ["first.agent.duckdb"]

    notebook.rename("first.ipynb", "done/second.ipynb")
    until(lambda: page.evaluate("1") and journals(lab.folder) == ["done/second.agent.duckdb"])
    world.release("send a")
    expect(button(output, "Approve")).to_be_enabled()
    notebook.rename("done", "kept")
    expect(notebook.side_panel()).to_contain_text("second.agent.duckdb")
    until(lambda: notebook.do("return notebook.sessionContext.path") == "kept/second.ipynb")

    notebook.restart()
    expect(output.locator(".da-break")).to_have_count(1)
    button(output, "Approve").click()
    expect(output.locator(".da-answer")).to_have_text("did send a | did pay b")
    expect(notebook.run(1)).to_contain_text("from the journal")
    assert (server.count, journals(lab.folder)) == (3, ["kept/second.agent.duckdb"])


def test_closed_notebook_takes_its_journal_and_a_duplicate_gets_a_fork(lab, page, server):
    execute(lab.write("old.ipynb", SET_UP, "%%agent support\nhi"))
    shutil.copy(lab.folder / "old.ipynb", lab.folder / "old-Copy1.ipynb")
    duplicate = lab.open(page, "old-Copy1.ipynb")
    expect(button(duplicate.cell(1), "Fork").first).to_be_enabled()
    expect(duplicate.run(0, 1)).to_contain_text("from the journal")
    assert server.count == 1

    duplicate.rename("old.ipynb", "new.ipynb")
    expected = ["new.agent.duckdb", "old-Copy1.agent.duckdb"]
    until(lambda: page.evaluate("1") and journals(lab.folder) == expected)
    duplicate.do("await jupyterapp.serviceManager.contents.delete('new.ipynb')")
    until(lambda: page.evaluate("1") and journals(lab.folder)[0].startswith("new.deleted-"))


def test_journal_that_a_cell_names_is_remembered_through_a_rename(lab, page):
    lab.write("a.ipynb", SET_UP + "%agent journal runs.duckdb", "%%agent support\nuse pay a")
    notebook = lab.open(page, "a.ipynb")
    output = notebook.run(0, 1)
    notebook.rename("a.ipynb", "b.ipynb")
    until(lambda: notebook.do("return notebook.sessionContext.path") == "b.ipynb")
    notebook.restart()
    expect(output.locator(".da-break")).to_have_count(1)


def write_anew(original, path):
    """With the same text, but none of its cell ids or outputs."""
    write_notebook(path, *(cell.source for cell in nbformat.read(original, 4).cells))


@pytest.mark.parametrize("how", [shutil.move, write_anew])
def test_journal_with_the_same_prompts_is_offered_before_anything_is_spent(lab, page, server, how):
    how(execute_and_name(lab), lab.folder / "new.ipynb")
    notebook = lab.open(page, "new.ipynb")
    expect(notebook.banner).to_contain_text("old.agent.duckdb holds the same prompts")
    expect(notebook.run(0, 1)).to_contain_text("Nothing was spent")

    button(notebook.banner, "Use that journal").click()
    expect(notebook.banner).to_have_count(0)
    notebook.restart()
    notebook.ready()
    expect(notebook.run(0, 1)).to_contain_text("from the journal")
    kept = ["new.agent.duckdb", *([] if how is shutil.move else ["old.agent.duckdb"])]
    assert (server.count, journals(lab.folder)) == (1, kept)


def execute_and_name(lab):
    path = lab.write("old.ipynb", SET_UP, "%%agent support\nhi")
    execute(path)
    return path
