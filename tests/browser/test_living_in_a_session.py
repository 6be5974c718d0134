"""Steering, deciding many gates, subagents and an agent's code, clicked in JupyterLab."""

import pytest
from playwright.sync_api import expect

from durable_agent.testing import ToolCall
from support.lab import button, row
from support.world import SET_UP

pytestmark = pytest.mark.slow

ANALYST = """
import pandas as pd
from durable_agent.tools import run_python, write_files

sales = pd.DataFrame({"region": ["north", "<marquee>"], "total": [1200.5, 830.0]})
Path("notes.txt").write_text("Sales\\nare down\\n")
clerk = Agent("clerk", model="gpt-4o", tools=[pay])
tools = [run_python, write_files("."), clerk.as_tool()]
analyst = Agent(
    "analyst", model="gpt-4o", tools=tools, token_budget=200, cost_budget=1, approval_timeout=3600
)
"""
CODE = "# By region\u202e\nfor n in range(1):\n\tsales.plot.bar(x='region', figsize=(4, 2))\nsales"


def test_code_subagents_and_figures_in_the_extension(lab, page, server, world, audit):
    server.queue = [
        [
            ToolCall("run_python", {"code": CODE}),
            ToolCall("write_file", {"path": "notes.txt", "content": "Sales\nare up\n"}),
            ToolCall("clerk", {"prompt": "use pay a use pay b"}),
        ]
    ]
    lab.write("desk.ipynb", SET_UP + ANALYST, "%%agent analyst\nHow are sales?")
    notebook = lab.open(page, "desk.ipynb")
    output, side = notebook.run(0, 1), notebook.side_panel()
    notebook.do("notebook.content.widgets[0].inputHidden = true")
    code, diff, child = (row(output, number) for number in (3, 4, 5))
    expect(code.locator("[data-token=keyword]")).to_have_text(["for", "in"])
    expect(code.locator(".da-listing mark")).to_have_text("\\u202e")
    expect(code).to_contain_text("Denied unless it is approved by")
    expect(diff.locator("[data-token=added]")).to_have_text("+are up")
    diff.get_by_text("Exact arguments").click()
    expect(diff.get_by_text('"notes.txt"', exact=True)).to_be_visible()
    expect(button(child, "Approve")).to_have_count(2)
    expect(button(side, "Approve")).to_have_count(4)
    expect(side.locator('[data-session="analyst/5-clerk"]')).to_have_attribute("aria-level", "2")
    expect(output.locator(".da-budgets")).to_contain_text("30 of 200 tokens")
    for theme, width, height in [("Dark", 760, 2200), ("Light", 1400, 1700)]:
        notebook.use_theme(theme)
        page.set_viewport_size({"width": width, "height": height})
        audit(f"gates-{theme}-{width}")

    button(code, "Insert as a cell").dblclick()
    sources = "return [...notebook.model.cells].map((cell) => cell.sharedModel.getSource())"
    assert notebook.do(sources)[2:] == [CODE]
    button(child, "Deny").first.click()
    expect(button(side, "Approve")).to_have_count(3)
    server.queue = ["Paid.", "North leads."]
    button(side, "Approve all waiting").click()
    expect(output.locator(".da-answer")).to_have_text("North leads.")
    assert (world.effects, (lab.folder / "notes.txt").read_text()) == (["pay b"], "Sales\nare up\n")
    expect(code.get_by_role("cell", name="<marquee>")).to_be_visible()
    expect(code.get_by_role("img", name="Figure")).not_to_have_js_property("naturalWidth", 0)
    expect(output.locator(".da-run-head")).to_contain_text("$0.000")
    audit("results")
    page.wait_for_function(
        "notebook.model.cells.get(1).outputs.get(0).data['text/html'].includes('<img')"
    )


def test_messages_and_standing_approvals_in_the_widget(lab, page, server, world, audit):
    lab.disable_our_extension()
    tools = "from durable_agent.tools import run_python\nsupport.tools += (run_python,)"
    afresh = 'chat = Journal().session("support")\nchat.compact()\nchat.reset("All are paid.")'
    prompt = "%%agent support\nuse pay a use pay b use pay c"
    lab.write("desk.ipynb", SET_UP + tools, prompt, afresh)
    notebook = lab.open(page, "desk.ipynb")
    output = notebook.run(0, 1).locator(".da-widget")
    box, queue = output.get_by_label("Message to support"), output.locator(".da-queue li")
    expect(output.locator(".da-run-head")).to_contain_text("cost unknown")

    box.click()
    page.keyboard.type("add")  # as shortcuts, these would add a cell and delete one
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("more")
    button(row(output, 5), "Edit arguments").click()
    button(output, "Approve all waiting").click()
    expect(row(output, 4)).to_have_attribute("data-status", "done")
    expect(box).to_have_value("add\nmore")
    button(output, "Steer").dblclick()
    expect(box).to_have_value("")
    box.fill("be brief")
    box.press("Enter")
    expect(box).to_have_value("")
    box.fill("use pay d")
    button(output, "Send a follow-up").click()
    expect(queue.locator("bdi")).to_have_text(["add more", "be brief", "use pay d"])
    button(queue.first, "Withdraw").click()
    expect(queue).to_have_count(2)
    assert (sorted(world.effects), len(notebook.counts)) == (["pay a", "pay b"], 3)

    button(row(output, 5), "Discard edits").click()
    audit("queue")
    button(output, "Always allow pay in this session").click()
    expect(output.locator(".da-answer")).to_have_text(["heard be brief", "did pay d"])
    expect(row(output, 10)).to_contain_text("always allowed")
    button(output, "Revoke").click()
    expect(output.locator(".da-allowed")).to_have_count(0)

    server.queue = ["Four were paid.", ToolCall("run_python", {"code": CODE})]
    notebook.run(2)
    box.fill("Plot it.")
    box.press("Enter")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(output, "Copy code").click()
    expect(output.get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == CODE
    expect(output.locator(".da-panel > .da-steps .da-name")).to_have_text(["summary", "reset"])
    output.locator(".da-panel-head").scroll_into_view_if_needed()
    audit("follow-ups")
