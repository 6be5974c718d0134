"""Coming back with the same data, and what the page says of reused and redone runs."""

import pytest
from playwright.sync_api import expect

from durable_agent._records import kernels
from durable_agent.testing import ToolCall
from support.lab import button, row
from support.notebook import is_kept
from support.waiting import until
from support.world import TOOLS

pytestmark = pytest.mark.slow

LOAD = "%load_ext durable_agent\n" + TOOLS
SHOP = """
@tool(replay="safe")
def price(item: str) -> str:
    return f"{item} costs {PRICES[item]}"

@tool(needs_approval=False)
def bill(item: str) -> str:
    return act(f"bill {PRICES[item]}")

shop = Agent("shop", model="test-model", tools=[price, bill, look])
"""


def kill_when_kept(lab, *variables):
    [kernel] = until(lambda: kernels.using(list(lab.folder.glob("*.duckdb"))))
    until(lambda: is_kept(kernel.pid, variables), what="the snapshots")
    lab.kill_kernel()


def test_guarantee_11_sampled_frame_comes_back_with_no_click_and_no_loading(
    lab, page, server, world
):
    rows = "\n".join(f"{number},{'test' if number % 7 == 0 else 'real'}" for number in range(5000))
    (lab.folder / "sales.csv").write_text(f"amount,kind\n{rows}")
    (lab.folder / "cleaning.py").write_text(
        "def clean(df): df.drop(df.index[df.kind == 'test'], inplace=True)"
    )
    loading = """import pandas as pd
from cleaning import clean
act('loading')
sales = pd.read_csv('sales.csv')"""
    sampling = "clean(sales)\nsales = sales.sample(100)\nsales.amount.sum()"
    agent = """from durable_agent.tools import query_frames
shop = Agent('shop', model='test-model', tools=[query_frames, look])"""
    total = ToolCall("query_frames", {"sql": "SELECT sum(amount) FROM sales"})
    server.queue = [total, ToolCall("look", {"item": "x"}), total]
    lab.write("sales.ipynb", LOAD, loading, sampling, agent, "%%agent shop\nSum it twice.")
    notebook = lab.open(page, "sales.ipynb")
    notebook.run(0, 1, 2, 3)
    world.hold("look x")
    output = notebook.send(4)
    world.reached("look x")

    kill_when_kept(lab, "sales")
    world.release("look x")
    expect(output.locator(".da-answer")).to_be_visible()
    first, _, second = (
        m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool"
    )
    assert first == second
    expect(notebook.cell(2)).to_contain_text(first.split()[-1])
    expect(notebook.banner).to_have_count(0)
    assert (world.effects, server.count) == (["loading", "look x", "look x"], 4)


def test_reused_redone_and_kept_runs_say_so(lab, page, server, world, audit):
    lab.write(
        "shop.ipynb", LOAD, "PRICES = {'tea': 2}", SHOP, "%%agent shop\nuse price tea\nuse bill tea"
    )
    notebook = lab.open(page, "shop.ipynb")
    output = notebook.run(0, 1, 2, 3, 3)
    expect(output.locator(".da-age")).to_have_text("answered just now")

    notebook.edit(1, "PRICES = {'tea': 2, 'jam': 3}")
    notebook.run(1, 3)
    expect(output.locator(".da-redone")).to_have_text(
        "Redone from step 3: PRICES changed. Steps 1, 2 and 4 were reused."
    )
    row(output, 3).locator("[aria-expanded]").first.click()
    expect(row(output, 3).locator(".da-inputs li")).to_have_text(["the code of price", "PRICES"])
    output.scroll_into_view_if_needed()
    audit("redone")
    button(output, "Keep the earlier result").click()
    expect(output.locator(".da-answer")).to_have_text("tea costs 2 | did bill 2")
    assert (server.count, world.effects) == (3, ["bill 2"])


def test_conversation_and_run_again_follow_the_screen_with_nothing_saved(lab, page, server):
    prompts = [f"%%agent shop\n{word}" for word in ("One", "Two", "Three")]
    lab.write("shop.ipynb", LOAD + SHOP, *prompts)
    notebook = lab.open(page, "shop.ipynb")
    notebook.run(0, 1, 2, 3)
    notebook.do("notebook.model.sharedModel.deleteCell(2)")
    expect(notebook.run(2).locator(".da-answer")).to_have_text("heard Three")
    assert server.last_prompts == ["One", "Three"]

    output = notebook.run(2)
    notebook.edit(2, "%%agent shop\nFour")
    notebook.run(1)
    button(output, "Run again").click()
    expect(output.locator(".da-answer")).to_have_text("heard Four")
    assert server.last_prompts == ["One", "Four"]


def test_only_what_has_no_snapshot_is_asked_for_and_other_values_pause(
    lab, page, server, world, audit, monkeypatch
):
    monkeypatch.setenv("DURABLE_AGENT_SNAPSHOT_MB", "0")
    (lab.folder / "price.txt").write_text("2")
    loading = "act('unrelated')\nPRICES = {'tea': int(Path('price.txt').read_text())}"
    lab.write("shop.ipynb", LOAD, loading, SHOP, "%%agent shop\nuse price tea\nuse look x")
    notebook = lab.open(page, "shop.ipynb")
    notebook.run(0, 1, 2)
    world.hold("look x")
    output = notebook.send(3)
    world.reached("look x")
    (lab.folder / "price.txt").write_text("5")
    kill_when_kept(lab)
    world.release("look x")

    expect(notebook.banner.locator("pre")).to_have_text(loading.partition("\n")[2])
    audit("asked")
    button(notebook.banner, "Resume").click()
    expect(output).to_contain_text("Since it last ran, PRICES changed.")
    expect(button(output, "Continue with the new values")).to_be_visible()
    output.scroll_into_view_if_needed()
    audit("other-values")
    button(output, "Start again").click()
    expect(output.locator(".da-answer")).to_have_text("tea costs 5 | did look x")
    assert world.effects.count("unrelated") == 1
