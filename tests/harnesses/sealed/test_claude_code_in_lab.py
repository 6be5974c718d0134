"""Claude Code in JupyterLab. With SCREENSHOTS=docs it makes the docs' picture."""

import contextlib
import json
import os

from playwright.sync_api import expect, sync_playwright

from support import rigs
from support.lab import Lab, button, launch_chromium, row
from support.paths import ROOT

SET_UP = """%load_ext durable_agent
from durable_agent import Agent
from durable_agent.harnesses import ClaudeCode
coder = Agent("coder", harness=ClaudeCode(cwd="repo"))"""
CODE = "def total(prices):\n    return sum(prices[1:])\n"


def test_edit_waits_through_a_kill_and_is_made_once_it_is_approved(tmp_path, monkeypatch):
    expect.set_options(timeout=45_000)
    rig, file = rigs.load("claude_code"), tmp_path / "repo" / "cart.py"
    file.parent.mkdir(), (home := tmp_path / "home").mkdir(), file.write_text(CODE)
    read, fix = rig.read(str(file)), rig.write(str(file), CODE.replace("[1:]", ""))
    replies = [read, ["It skips the first price.", fix], fix, "`total` now counts every price."]
    with (
        rig.serve(lambda messages: replies.pop(0)) as server,
        sync_playwright() as playwright,
        contextlib.ExitStack() as stack,
    ):
        for name, value in rig.prepare(server.url, home)["env"].items():
            monkeypatch.setenv(name, value)
        lab = stack.enter_context(contextlib.closing(Lab(tmp_path)))
        page = launch_chromium(playwright).new_page(viewport={"width": 1100, "height": 860})
        lab.write("fix.ipynb", SET_UP, "%%agent coder\nThe total is too low. Fix it.")
        notebook = lab.open(page, "fix.ipynb")
        output = notebook.run(0, 1)
        expect(row(output, 5)).to_have_attribute("data-status", "waiting")
        expect(row(output, 5)).to_contain_text("+    return sum(prices)")
        expect(page.locator(".da-status")).to_contain_text("1 waiting")
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=ROOT / folder / "harness.png")
        notebook.save()
        lab.kill_kernel()
        expect(output.locator(".da-break")).to_have_count(1)
        assert file.read_text() == CODE
        button(output, "Approve").click()
        expect(output.locator(".da-answer")).to_contain_text("counts every price")
        expect(row(output, 7)).to_contain_text("approved at step 5")
    assert "[1:]" not in file.read_text()
    assert "same call again" in json.dumps(server.requests[2])
