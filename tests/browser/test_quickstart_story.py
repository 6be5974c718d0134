"""The quickstart, followed as it is written. With SCREENSHOTS=docs it makes their pictures."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from durable_agent import Journal
from support.lab import button, row
from support.paths import ROOT

pytestmark = pytest.mark.slow

QUICKSTART = ROOT / "notebooks" / "quickstart.ipynb"
TOOLS, AGENT, PROMPT, KILL = 1, 3, 5, 7


def test_kill_go_on_approve_and_fork(lab, page, tmp_path):
    shutil.copy(QUICKSTART, tmp_path)
    notebook = lab.open(page, QUICKSTART.name)
    output = notebook.run(TOOLS, AGENT, PROMPT)
    expect(row(output, 5)).to_have_attribute("data-status", "waiting")
    expect(output.locator(".da-timeline")).to_contain_text("scripted model")
    expect(output.locator(".da-timeline")).to_contain_text("quickstart.agent.duckdb")

    button(notebook.run(KILL), "Kill the kernel").click()
    expect(output.locator(".da-break")).to_contain_text("The kernel died")
    if folder := os.environ.get("SCREENSHOTS"):
        output.screenshot(path=ROOT / folder / "timeline.png")

    button(output, "Approve").click()
    expect(output.locator(".da-answer strong")).to_have_text("refunded")
    output = notebook.run(PROMPT)
    expect(output.locator(".da-timeline")).to_contain_text("from the journal")

    row(output, 3).locator(".da-toggle").click()
    expect(row(output, 3)).to_contain_text("asking the warehouse about 1042")
    button(row(output, 3), "Edit result").click()
    editor = output.get_by_role("textbox", name="Result")
    editor.fill(editor.input_value().replace("true", "false"))
    button(output, "Fork with this result").click()
    fork = output.locator('[data-session="support-fork-1"]')
    button(fork, "Resume").click()
    expect(fork.locator(".da-answer")).to_contain_text("no refund")

    page.set_viewport_size({"width": 1400, "height": 620})
    page.locator(".da-status").click()
    inspector = notebook.inspect("support")
    row(inspector.get_by_role("listbox"), 5).click()
    expect(inspector.get_by_role("tabpanel")).to_contain_text("Changes to Case")
    if folder:
        expect(page.locator(".Toastify__toast")).to_have_count(0)
        page.screenshot(path=ROOT / folder / "inspector.png")

    with Journal(tmp_path / "quickstart.agent.duckdb") as journal:
        calls = journal.sql("SELECT session, name, attempts FROM steps WHERE NOT inherited")
    assert [name for session, name, _ in calls if session == "support"] == [
        *("prompt", "scripted", "lookup", "scripted", "refund", "scripted")
    ]
    assert {attempts for _, name, attempts in calls if name != "prompt"} == {1}
