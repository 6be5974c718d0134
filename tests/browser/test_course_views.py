"""What a student sees of an armed crash, and of the explorer."""

import pytest
from playwright.sync_api import expect

from support.lab import button
from support.waiting import until
from support.world import SET_UP

pytestmark = pytest.mark.slow


def test_an_armed_crash_is_held_for_study_and_the_explorer_follows_its_slider(
    lab, page, server, world, audit
):
    lab.write(
        "lesson.ipynb",
        SET_UP,
        "%agent crash after effect send\nrun = support.run('use send a')",
        "from durable_agent.course import CrashExplorer\nCrashExplorer(support.run('use look b'))",
    )
    notebook = lab.open(page, "lesson.ipynb")
    notebook.run(0)
    until(lambda: notebook.tagged == [0])
    output = notebook.send(1)
    expect(notebook.banner).to_contain_text("The crash that you armed has fired")
    assert (server.count, world.effects) == (1, ["send a"])
    audit("armed-crash")

    button(notebook.banner, "Resume").click()
    expect(output.locator(".da-answer")).to_contain_text("may have run")
    assert (server.count, world.effects) == (2, ["send a"])

    explorer = notebook.run(2)
    expect(explorer.locator("caption")).to_have_text(
        "Killed before the intent of step 2, the model"
    )
    for _ in range(6):
        explorer.get_by_role("slider").press("ArrowRight")
    expect(explorer.locator(".da-explorer")).to_contain_text("again: it runs twice")
