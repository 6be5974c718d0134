"""The side panel, the status bar and the inspector."""

import json

import pytest
from playwright.sync_api import expect

from durable_agent import Agent, Journal, tool
from durable_agent.testing import ScriptedModel, ToolCall
from support.lab import button, row
from support.waiting import until
from support.world import SET_UP

pytestmark = pytest.mark.slow


def test_panel_lists_searches_and_decides(lab, page, server, world):
    more = "run.session.fork(2, name='what-if')\nsupport.run('use look haystack');"
    lab.write("desk.ipynb", SET_UP, "%%agent support --to run\nuse pay a", more)
    notebook = lab.open(page, "desk.ipynb")
    notebook.run(0, 1)
    expect(page.locator(".da-status")).to_have_text("Agents: 0 running, 1 waiting")
    expect(page.locator(".Toastify__toast")).to_contain_text("pay waits for approval")
    button(page, "Review").click()
    panel = page.locator(".da-side")

    notebook.run(2)
    sessions = panel.locator(".da-tree li")
    expect(sessions.locator(".da-name")).to_have_text(["support-1", "support", "what-if"])
    expect(sessions.last).to_have_attribute("aria-level", "2")
    expect(sessions.first).to_contain_text("done 4 steps · 30 tokens")
    panel.get_by_role("searchbox").fill("DID LOOK HAY")
    expect(sessions).to_have_count(1)
    expect(sessions).to_contain_text("found in step 3")

    notebook.command("durable-agent:pause-all")
    expect(page.locator(".da-status")).to_have_text("Agents: 0 running, 0 waiting")
    button(panel, "Approve").click()
    expect(panel).to_contain_text("No call waits")
    notebook.command("apputils:activate-command-palette")
    page.keyboard.type("Resume Agent Session")
    page.locator('.lm-CommandPalette-item[data-command="durable-agent:resume"]').click()
    page.locator(".jp-Dialog select").select_option("support")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(notebook.cell(1).locator(".da-answer")).to_have_text("did pay a")
    assert world.effects == ["look haystack", "pay a"]


def test_inspector_scrubs_shows_the_exact_request_forks_and_compares(lab, page, server):
    prompt = "%%agent support --to run\nuse look a use pay b\nuse pay c"
    lab.write("desk.ipynb", SET_UP, prompt)
    notebook = lab.open(page, "desk.ipynb")
    output = notebook.run(0, 1)
    button(row(output, 4), "Approve").click()
    expect(row(output, 6)).to_have_attribute("data-status", "waiting")
    lab.kill_kernel()
    expect(output.locator(".da-break")).to_have_count(1)
    button(row(output, 6), "Approve").click()
    expect(output.locator(".da-answer")).to_be_visible()

    inspector = notebook.inspect("support")
    bars, pane = inspector.get_by_role("listbox"), inspector.get_by_role("tabpanel")
    expect(bars.get_by_role("option")).to_have_count(7)
    expect(row(bars, 6).locator("[data-span]")).to_have_count(3)
    expect(row(bars, 6).locator("[data-span=outage]")).to_be_visible()

    scrubber = inspector.get_by_role("slider")
    inspector.get_by_role("tab", name="Documents").click()
    for step, paid in [("4", '[ "b" ]'), ("7", '[ "b", "c" ]')]:
        scrubber.fill(step)
        expect(pane.locator("pre")).to_have_text(f'{{ "paid": {paid} }}')
    inspector.get_by_role("tab", name="Transcript").click()
    scrubber.fill("3")
    expect(pane.locator("li strong")).to_have_text(["user", "assistant", "tool"])
    inspector.get_by_role("tab", name="Request").click()
    row(bars, 5).click()
    expect(pane).to_contain_text("matches the intent's hash")
    assert json.loads(pane.locator("pre").inner_text()) == server.requests[1]

    inspector.get_by_role("tab", name="Step").click()
    bars.press("ArrowUp")
    bars.press("ArrowUp")
    button(row(pane, 3), "Edit result").click()
    pane.get_by_role("textbox", name="Result").fill("something else")
    button(pane, "Fork with this result").click()
    inspector.get_by_label("Compare with").select_option(label="support-fork-1")
    expect(inspector).to_contain_text("2 steps in common, and part at step 3")
    left, right = (inspector.locator(f'[data-session="support{s}"]') for s in ("", "-fork-1"))
    expect(row(left, 3)).to_contain_text('differs item="a" → did look a')
    expect(row(right, 3)).to_contain_text("something else")
    button(right, "Resume").click()
    expect(row(right, 4)).to_contain_text("may repeat its effect")


def test_long_session_is_drawn_in_part_and_a_new_step_sends_only_what_changed(lab, page):
    @tool(replay="safe")
    def look(item: str) -> str:
        return item * 200

    script = [*[[ToolCall("look", {"item": str(n)}) for n in range(49)]] * 200, "Done."]
    with Journal("desk.agent.duckdb") as journal:
        model = ScriptedModel(script)
        Agent("support", model=model, tools=[look], max_turns=999, journal=journal).run(
            "go", session="long"
        )
    ask = "model = durable_agent.testing.ScriptedModel(lambda messages: 'Hi.')\n"
    ask += "with Journal().session('long').edit(Case) as case: case.paid.append('x')\n"
    ask += "threading.Thread(target=Agent('other', model=model).run, args=['hi'], "
    ask += "kwargs={'session': Journal().session('long')}).start()"
    lab.write("desk.ipynb", SET_UP + "import durable_agent, threading", "%agent show long", ask)
    received = []
    page.on("websocket", lambda ws: ws.on("framereceived", lambda frame: received.append(frame)))
    notebook = lab.open(page, "desk.ipynb")
    output = notebook.run(0, 1)
    expect(output).to_contain_text("9,902 steps not shown")

    bars = notebook.inspect("long").get_by_role("listbox")
    bars.press("End")
    expect(row(bars, 10_002)).to_be_visible()
    assert bars.get_by_role("option").count() < 100
    notebook.save()
    assert (lab.folder / "desk.ipynb").stat().st_size < 200_000

    received.clear()
    notebook.run(2)
    expect(row(output, 10_004)).to_have_attribute("data-status", "done")
    until(
        lambda: (
            page.evaluate("1")
            and any(b'"number": 10004' in f for f in received if type(f) is bytes)
        )
    )
    replies = [f for f in received if type(f) is bytes and b'"gone"' in f]
    old_rows = sum(reply.count(b'"name": "look"') for reply in replies)
    assert (bool(replies), old_rows) == (True, 0)
