"""A workflow's forms and a batch's controls, clicked in JupyterLab."""

import pytest
from playwright.sync_api import expect

from support.lab import button, row
from support.shop import FULFIL, SHOP
from support.world import SET_UP

pytestmark = pytest.mark.slow

BATCH = """
tickets = {"<marquee>": "use pay a", "empty": None, **{n: f"use look {n}" for n in range(8)}}
batch = support.map(tickets, concurrency=2)
"""


def test_resolving_signalling_forking_and_a_batch(lab, page, world, audit):
    lab.write("shop.ipynb", SET_UP + SHOP, FULFIL, 'run = fulfil.run("7")', BATCH)
    notebook = lab.open(page, "shop.ipynb")
    notebook.run(0, 1)
    notebook.do("notebook.content.widgets[0].inputHidden = true")
    world.hold("charge 7")
    output = notebook.send(2)
    world.reached("charge 7")
    lab.kill_kernel()
    world.release("charge 7")

    expect(button(output, "Run it again")).to_be_enabled()
    output.get_by_label("Result").fill("paid")
    button(output, "It ran, with this result").click()
    expect(output).to_contain_text("That is not a result of charge")
    audit("resolve")
    output.get_by_label("Result").fill('{"order": "7", "cents": 500}')
    button(output, "It ran, with this result").click()
    form = row(output, 6)
    expect(form).to_contain_text("It waits until")
    audit("signal")

    notebook.edit(1, FULFIL.replace("sleep(0.05)", "sleep(0.06)"))
    notebook.run(1)
    expect(output).to_contain_text("asks for sleep(seconds=0.06)")
    audit("diverged")
    button(output, "Fork from step 4").click()
    fork = output.locator(".da-run").last
    expect(fork).to_contain_text("A fork starts paused")
    button(fork, "Resume").click()
    fork.get_by_label("text").fill("<b>Late!</b>")
    fork.get_by_label("stars").fill("few")
    button(fork, "Send signal").click()
    expect(fork).to_contain_text("stars must be a whole number")
    fork.get_by_label("stars").fill("1")
    button(fork, "Send signal").dblclick()
    expect(fork.locator(".da-answer")).to_have_text("heard Answer this review: <b>Late!</b>")
    assert world.effects == ["reserve 7", "charge 7"]

    world.hold("look 3")
    bar = notebook.run(3)
    expect(bar.locator(".da-batch")).to_contain_text("7 of 10 done · 1 failed · 1 waiting · 1 run")
    bar.get_by_label("Open").select_option(index=1)
    expect(button(bar, "Approve")).to_be_visible()
    audit("batch")
    button(bar, "Approve").click()
    expect(bar.locator(".da-batch")).to_contain_text("8 of 10 done")
    button(bar, "Cancel").first.click()
    expect(bar.locator(".da-batch")).to_contain_text("1 cancelled")
