"""The quickstart, followed as it is written. With SCREENSHOT=PATH it makes the README's picture."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from durable_agent import Journal
from support.lab import button, row

pytestmark = pytest.mark.slow

QUICKSTART = Path(__file__).parents[2] / "notebooks" / "quickstart.ipynb"
TOOLS, AGENT, PROMPT, KILL = 1, 3, 5, 7


def test_kill_go_on_approve_and_fork(lab, page, tmp_path):
    shutil.copy(QUICKSTART, tmp_path)
    notebook = lab.open(page, QUICKSTART.name)
    output = notebook.run(TOOLS, AGENT, PROMPT)
    expect(row(output, 5)).to_have_attribute("data-status", "waiting")
    expect(output.locator(".da-timeline")).to_contain_text("scripted model")
    expect(output.locator(".da-timeline")).to_contain_text("quickstart.agent.duckdb")

    button(notebook.run(KILL), "Kill the kernel").click()
    notebook.recover_from_death()
    output = notebook.run(TOOLS, AGENT, PROMPT)
    expect(output.locator(".da-break")).to_contain_text("The kernel died")
    if path := os.environ.get("SCREENSHOT"):
        output.screenshot(path=path)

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

    with Journal(tmp_path / "quickstart.agent.duckdb") as journal:
        calls = journal.sql("SELECT session, name, attempts FROM steps WHERE NOT inherited")
    assert [name for session, name, _ in calls if session == "support"] == [
        *("prompt", "scripted", "lookup", "scripted", "refund", "scripted")
    ]
    assert {attempts for _, name, attempts in calls if name != "prompt"} == {1}
