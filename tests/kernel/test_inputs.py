"""Guarantee 11 in real kernels: what is reused, what is redone, and what waits."""

import json
import shutil

import pytest

from durable_agent.testing import ToolCall
from support.command import cli
from support.unattended import execute, write_notebook
from support.waiting import until
from support.world import TOOLS

pytestmark = pytest.mark.slow

LOAD = "%load_ext durable_agent\n" + TOOLS + "from durable_agent import hook, task, workflow\n"
FRAMES = "import pandas as pd\nfrom durable_agent.tools import *\n"
MAKE = """
def make(customer, model="test-model"):
    @tool(replay="safe")
    def balance(item: str) -> str:
        return act(f"balance {customer}")

    @tool
    def refund(item: str) -> str:
        return act(f"refund {customer}")

    return Agent("support", model=model, tools=[balance, refund])
"""
PRICE = """
@tool(replay="safe")
def price(item: str) -> str:
    act(f"price {item}")
    return f"{item} costs {PRICES[item]}"

@tool(needs_approval=False)
def bill(item: str) -> str:
    return act(f"bill {PRICES[item]}")

shop = Agent("shop", model="test-model", tools=[look, price, bill, send, pay])
"""
PRICES = "PRICES = {'tea': 2, 'jam': 3}"
LAST = "Journal().sessions[-1].runs[-1]"


def ask(text, agent="shop"):
    return f"%%agent {agent} --to run\n{text}"


@pytest.fixture
def make_notebook(open_notebook):
    def make(ids="kept", **cells):
        notebook = open_notebook(ids, set_up=False)
        notebook.cells = {"load": LOAD, **cells}
        notebook.save()
        notebook.shown = notebook.run_all()
        return notebook

    return make


@pytest.fixture
def shop(make_notebook):
    return make_notebook(prices=PRICES, shop=PRICE)


def approve(notebook, run="run"):
    notebook.value(f"{run}.session.approve({run}.pending[0])")


def kill_in(notebook, world, effect, key, source, kept=("sales",)):
    """Kill the kernel inside a call, once the next kernel has all that it needs."""
    world.hold(effect)
    notebook.send(key, source)
    world.reached(effect)
    notebook.kill_when_kept(*kept)
    world.release(effect)


# Finished runs.


def test_guarantee_11_nothing_has_changed_so_nothing_is_paid(make_notebook, server, world):
    client = "import sqlite3\nconnection = sqlite3.connect(':memory:')\nAPI_KEY = 'first'\n"
    tools = PRICE.replace('    act(f"price', '    assert connection and API_KEY\n    act(f"price')
    notebook = make_notebook(prices=PRICES, client=client, shop=tools, a=ask("use price tea"))
    assert notebook.value("[run.reused, run.stale]") == [False, False]
    assert notebook.value("run.steps[2].untracked") == ["value:connection", "value:API_KEY"]

    notebook.cells["client"] = client.replace("first", "rotated")
    notebook.cells["shop"] = "# A comment.\n\n" + tools.replace(
        "    act(f", "    # Why.\n    act( f"
    )
    assert "answered 20" in notebook.restart().run_all()["a"].text
    assert notebook.value("[run.output, run.reused, run.stale]") == ["tea costs 2", True, False]
    assert (server.count, world.effects) == (2, ["price tea"])


def test_colleague_with_a_copy_of_the_folder_pays_nothing(tmp_path, tmp_path_factory, server):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "rate.txt").write_text("7")
    tools = PRICE.replace('{PRICES[item]}"\n\n@', "{(DATA / 'rate.txt').read_text()}\"\n\n@")
    path = write_notebook(
        tmp_path / "mine" / "a.ipynb",
        LOAD,
        "DATA = Path.cwd()",
        PRICES,
        tools,
        ask("use price tea"),
    )
    execute(path)
    shutil.copytree(tmp_path / "mine", tmp_path / "theirs")
    shown = execute(
        tmp_path / "theirs" / "a.ipynb", XDG_DATA_HOME=str(tmp_path_factory.mktemp("x"))
    )
    assert ("tea costs 7" in shown[-1], server.count) == (True, 2)


def test_guarantee_11_call_is_made_again_and_only_another_result_is_paid_for(shop, server, world):
    shop.run("a", ask("use look a\nuse price tea\nuse send b"))
    shop.run("b", ask("and then"))
    shop.run("prices", "PRICES = {'tea': 2, 'jam': 4}")
    shown = shop.run("a").text
    assert "Redone from step 5: `PRICES` changed. Steps 1 to 4 and 6 to 8 were reused." in shown
    assert shop.run("b").reused
    assert (server.count, world.effects) == (5, ["look a", "price tea", "send b", "price tea"])

    shop.run("prices", "PRICES = {'tea': 9, 'jam': 4}")
    assert "send has already been started" in shop.run("a").text
    approve(shop)
    assert shop.value("[run.wait().output, run.reused]") == [
        "did look a | tea costs 9 | did send b",
        False,
    ]
    assert server.count == 7


def test_fixed_bug_in_a_tool_or_in_a_local_module_gives_a_new_answer(make_notebook, tmp_path):
    (tmp_path / "rates.py").write_text("VAT = 1\ndef gross(net): return net - VAT\n")
    tools = "import rates\n" + PRICE.replace(
        "costs {PRICES[item]}", "costs {rates.gross(PRICES[item])}"
    )
    notebook = make_notebook(prices=PRICES, shop=tools, a="run = shop.run('use price tea')")
    notebook.run("shop", tools.replace("costs", "is"))
    assert "the code of `price` changed" in notebook.run("a").text
    assert notebook.value("run.output") == "tea is 1"

    (tmp_path / "rates.py").write_text("VAT = 1\ndef gross(net): return net + VAT  # fixed\n")
    assert "the code of `rates.gross` changed" in notebook.restart().run_all()["a"].text
    assert notebook.value("run.output") == "tea is 3"


def test_files_folders_and_the_environment_are_inputs(make_notebook, tmp_path, server):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.csv").write_text("n\n1\n")
    tools = (
        FRAMES
        + """
os.environ.setdefault("REGION", "north")
@tool(replay="safe")
def total(item: str) -> str:
    return f"{os.environ['REGION']} {sum(pd.read_csv(p).n.sum() for p in Path('data').glob('*'))}"
shop = Agent("shop", model="test-model", tools=[total])
"""
    )
    notebook = make_notebook(tools=tools, a=ask("use total x"))
    (tmp_path / "data" / "a.csv").write_text("n\n1\n")
    assert notebook.run("a").reused
    (tmp_path / "data" / "a.csv").write_text("n\n2\n")
    assert "the file `data/a.csv` changed" in notebook.run("a").text
    (tmp_path / "data" / "b.csv").write_text("n\n5\n")
    assert "the folder `data` changed" in notebook.run("a").text
    notebook.run("env", "%env REGION=south")
    assert "`$REGION` changed" in notebook.run("a").text
    assert (notebook.value("run.output"), server.count) == ("south 7", 5)


def test_depends_on_takes_the_place_of_values(make_notebook, server):
    tools = PRICE.replace(
        '@tool(replay="safe")', '@tool(replay="safe", depends_on=lambda: VERSION)'
    )
    notebook = make_notebook(prices=PRICES + "\nVERSION = 1", shop=tools, a=ask("use price tea"))
    notebook.run("more", "PRICES['tea'] = 5")
    assert notebook.run("a").reused
    notebook.run("more", "VERSION = 2")
    assert "what `price` depends on changed" in notebook.run("a").text
    assert (notebook.value("run.output"), server.count) == ("tea costs 5", 3)


def test_changed_call_with_an_effect_waits_and_can_be_kept_or_approved(shop, server, world):
    shop.run("a", ask("use bill tea"))
    shop.run("prices", "PRICES = {'tea': 5}")
    shown = shop.run("a").text
    assert "`PRICES` changed since. Approving it repeats its effect." in shown
    assert shop.value("run.session.approve_all()") == []
    shop.value("run.session.keep(run.pending[0])")
    assert shop.value("run.wait().output") == "did bill 2"
    assert shop.restart().run_all()["a"].reused
    assert (server.count, world.effects) == (2, ["bill 2"])

    shop.run("prices", "PRICES = {'tea': 7}")
    shop.run("a")
    approve(shop)
    assert shop.value("run.wait().output") == "did bill 7"
    assert (server.count, world.effects) == (3, ["bill 2", "bill 7"])


EFFECTS = {
    "undo": ('replay="safe", undo=lambda result: None', "", ""),
    "policy": ('replay="safe", needs_approval=lambda arguments: False', "", ""),
    "key": ('replay="safe"', ", context: Context", "context.idempotency_key"),
    "journal document": ('replay="safe"', ", till: Till", "till.total += 1"),
}


def test_safe_call_with_an_effect_is_not_repeated_unasked(make_notebook, world):
    tools = 'class Till(Document, scope="journal"):\n    total: int = 0\nRATE = 1\n'
    for number, (options, parameter, body) in enumerate(EFFECTS.values()):
        tools += (
            f"@tool({options})\ndef t{number}(item: str{parameter}):\n"
            f"    {body or 'pass'}\n    return act(f'{number} {{RATE}}')\n"
        )
    tools += "@tool(replay='safe')\ndef rate(item: str): return FIRST\nFIRST = 1\n"
    tools += "shop = Agent('shop', model='test-model', tools=[t0, t1, t2, t3, rate])"
    prompts = "runs = [shop.run(f'use rate x\\nuse t{n} x') for n in range(4)]"
    notebook = make_notebook(tools=tools, a=prompts)
    for change in ("RATE = 2", "RATE, FIRST = 1, 2"):
        notebook.run("change", change)
        notebook.run("a")
        assert notebook.value("[[s.name for s in run.pending] for run in runs]") == [
            [f"t{n}"] for n in range(4)
        ]
    assert world.effects == ["0 1", "1 1", "2 1", "3 1"]


def test_changed_agent_is_redone_in_a_conversation_but_not_by_a_new_prompt(shop, server):
    shop.run("a", ask("one"))
    shop.run("terse", "shop.instructions = 'Be terse.'")
    shop.run("b", ask("two"))
    assert server.count == 2
    assert "Redone: the instructions changed." in shop.run("a").text
    assert server.requests[-1]["messages"][0]["content"] == "Be terse."
    assert shop.run("b").reused  # it was asked after the same answer
    assert server.count == 3


def test_changed_hook_is_run_again_and_only_a_new_request_is_paid_for(make_notebook, server, world):
    hooked = """
SEEN = []
@hook("run_end")
def sign(event):
    SEEN.append(event.point)
    return event.output + SIGNATURE
shop = Agent("shop", model="test-model", tools=[send], hooks=[sign])
"""
    notebook = make_notebook(sign="SIGNATURE = '!'", shop=hooked, a=ask("use send x"))
    assert "Redone" not in notebook.run("a").text
    notebook.run("sign", "SIGNATURE = '?'")
    assert "Redone: `SIGNATURE` changed." in notebook.run("a").text
    assert (notebook.value("run.output"), server.count, world.effects) == (
        "did send x?",
        2,
        ["send x"],
    )


def test_session_run_branches_unless_someone_else_has_prompted_since(shop, server):
    shop.run("a", "run = shop.run('use price tea', session='talk')")
    shop.run("prices", "PRICES = {'tea': 5}")
    shop.run("a")
    assert shop.value("[run.output, run.session.name]") == ["tea costs 5", "talk"]

    cli("send", shop.path, "talk", "hello", "--wait")
    shop.run("prices", "PRICES = {'tea': 6}")
    assert "Out of date: `PRICES` changed" in shop.run("a").text
    assert shop.value("[run.output, run.stale]") == ["tea costs 5", True]


def test_changing_back_finds_the_earlier_branch(shop, server):
    shop.run("a", ask("use price tea"))
    shop.run("b", "alone = shop.run('use price jam')")
    first = shop.value("[run.session.__ref__.id, alone.session.__ref__.id]")
    for prices in ("PRICES = {'tea': 5, 'jam': 5}", PRICES):
        shop.run("prices", prices)
        shop.run_each("a", "b")
    assert shop.value("[run.session.__ref__.id, alone.session.__ref__.id]") == first
    assert (shop.value("[run.reused, alone.reused]"), server.count) == ([True, True], 6)


@pytest.mark.parametrize("ids", ["kept", "missing"])
def test_each_customer_of_a_loop_gets_their_own_answer_in_any_order(make_notebook, server, ids):
    loop = "answers = [make(c).run('use balance x').output[12:] for c in {}]"
    notebook = make_notebook(ids, make=MAKE, loop=loop.format(["ann"]))
    for customers, paid in (
        (["carol"], 3),
        (["bob", "ann", "carol"], 4),
        (["carol", "bob", "ann"], 4),
    ):
        notebook.rerun("loop", loop.format(customers))
        assert notebook.value("answers") == customers
        assert server.count <= paid + (len(customers) > 1)
    assert len({json.dumps(body) for body in server.requests if len(body["messages"]) > 1}) == 3


def test_loop_over_models_in_another_order_costs_nothing(make_notebook, server):
    loop = "runs = [make('ann', model).run('hi') for model in {}]"
    notebook = make_notebook(make=MAKE, loop=loop.format(["a", "b", "c"]))
    notebook.run("loop", loop.format(["c", "a", "b"]))
    assert (notebook.value("[run.steps[1].name for run in runs]"), server.count) == (
        ["c", "a", "b"],
        3,
    )


def test_request_id_and_keep_give_the_stored_run_and_say_that_it_is_stale(shop, server):
    source = """
named = shop.run('use price tea', request_id='r')
shop.on_change = 'keep'
kept = shop.run('use price jam')
"""
    shop.run("a", source)
    shop.run("prices", "PRICES = {'tea': 5, 'jam': 5}")
    assert shop.run("a").text.count("Out of date: `PRICES` changed") == 2
    assert shop.value("[(r.output, r.stale) for r in (named, kept)]") == [
        ("tea costs 2", True),
        ("jam costs 3", True),
    ]
    assert server.count == 4


def test_parameters_of_an_unattended_notebook_are_inputs(tmp_path):
    tools = PRICE.replace("{PRICES[item]}", "{PRICES[region]}")
    for region, figure in (("north", 1), ("south", 2), ("north", 1)):
        cells = [
            LOAD,
            "region = ''",
            f"# Parameters\nregion = {region!r}\n",
            "PRICES = {'north': 1, 'south': 2}",
            tools,
        ]
        shown = execute(write_notebook(tmp_path / "report.ipynb", *cells, ask("use price sales")))
        assert shown[-1].endswith(f"sales costs {figure}")


def test_task_and_subagent_have_inputs(make_notebook, server, world):
    flow = """
from durable_agent.workflows import now
@task
def mail() -> str: return act("mail")
@task(replay="safe")
def draft() -> str: return SYSTEM
@workflow
def report():
    mail(), now()
    return draft()
"""
    team = """
helper = Agent("helper", model=MODEL, tools=[send])
lead = Agent("lead", model="test-model", tools=[helper.as_tool()])
"""
    server.queue = [ToolCall("helper", {"prompt": "help"})]
    notebook = make_notebook(
        settings="SYSTEM, MODEL = 'one', 'small'",
        flow=flow,
        team=team,
        a="run = report.run()",
        b="led = lead.run('hi')",
    )
    notebook.cells["settings"] = "SYSTEM, MODEL = 'two', 'large'"
    server.queue = ["a better answer"]
    shown = notebook.restart().run_all()
    assert "Redone from step 4: `SYSTEM` changed" in shown["a"].text
    assert "the model of `helper` changed" in shown["b"].text
    assert notebook.value("[run.output, led.output]") == ["two", "a better answer"]
    assert [body["model"] for body in server.requests[3:]] == ["large", "test-model"]
    assert world.effects == ["mail"]


def test_answer_that_fails_a_new_validator_is_asked_for_again(make_notebook, server):
    typed = """
from pydantic import BaseModel, field_validator
class Score(BaseModel):
    value: int
    {}
shop = Agent("shop", model="test-model", output_type=Score)
"""
    check = (
        "@field_validator('value')\n    def small(cls, v):\n        assert v < {}\n        return v"
    )
    server.queue = ['{"value": 50}', '{"value": 5}']
    notebook = make_notebook(shop=typed.format(""), a=ask("Score it."))
    for limit, value, paid in ((100, 50, 1), (10, 5, 2)):
        notebook.run("shop", typed.format(check.format(limit)))
        notebook.run("a")
        assert (notebook.value("run.output.value"), server.count) == (value, paid)


# Batches.


def test_map_redoes_only_the_items_that_are_affected(shop, server):
    source = "batch = shop.map(['use price tea', 'use look a', 'use price jam']{}).wait()"
    shop.run("a", source.format(""))
    shop.run("prices", "PRICES = {'tea': 5, 'jam': 3}")
    assert shop.value("batch.df().stale.tolist()") == [True, False, True]
    assert "2 of these 3 items: `PRICES`" in shop.run("a", error="AgentChanged").error
    shop.run("a", source.format(", on_change='keep'"))
    assert shop.value("[run.stale for run in batch.runs]") == [True, False, True]

    shop.run("a", source.format(", on_change='rerun'"))
    assert shop.value("batch.df().output.tolist()") == ["tea costs 5", "did look a", "jam costs 3"]
    assert (shop.value("batch.df().stale.tolist()"), server.count) == ([False] * 3, 7)
    shop.run("a", source.format(", fresh=True"))
    assert server.count == 13


def test_item_is_found_by_its_content_after_its_index_has_changed(shop, server):
    shop.run("frame", FRAMES + "df = pd.DataFrame({'text': [f'row {n}' for n in range(20)]})")
    shop.run("a", "batch = shop.map(df.text).wait()")
    shop.run("drop", "df = df.drop(0).reset_index(drop=True)")
    shop.run("a")
    assert (shop.value("batch.df().output[0]"), server.count) == ("heard row 1", 20)


# A call's own changes.

CACHING = """
CACHE, calls = {}, 0
@tool(needs_approval=False)
def fetch(item: str) -> int:
    global calls
    calls += 1
    CACHE[item] = act(f"fetch {item}")
    return len(CACHE)
shop = Agent("shop", model="test-model", tools=[fetch])
alias = CACHE
"""


def test_tools_own_changes_cost_nothing_and_are_restored(
    make_notebook, server, world, tmp_path_factory
):
    server.queue = [None, "one", None, "two"]
    notebook = make_notebook(shop=CACHING, a=ask("use fetch a use fetch b"), b=ask("use fetch c"))
    notebook.run_each("a", "b")
    assert notebook.value("[calls, sorted(CACHE)]") == [3, ["a", "b", "c"]]
    notebook.restart().run_all()
    assert notebook.value("[calls, sorted(alias), run.reused, run.stale]") == [
        3,
        ["a", "b", "c"],
        True,
        False,
    ]

    shown = notebook.restart(XDG_DATA_HOME=str(tmp_path_factory.mktemp("other"))).run_all()
    assert "could not be restored" in shown["a"].text
    assert "`CACHE`" in shown["a"].text
    assert notebook.value("[calls, run.reused, run.stale]") == [0, True, True]
    assert (server.count, len(world.effects)) == (4, 3)


def test_change_that_a_cell_makes_during_a_call_is_not_the_calls_own(shop, world):
    world.hold("price tea")
    shop.run("a", "run = shop.start('use price tea')")
    world.reached("price tea")
    shop.run("more", "PRICES['jam'] = 9")
    world.release("price tea")
    shop.value("run.wait().status")
    assert "`PRICES` changed" in shop.run("a").text


def python(code):
    return ToolCall("run_python", {"code": code})


ANALYST = """
shop = Agent('shop', model='test-model', tools=[list_variables, query_frames, run_python, look])
"""
SALES = FRAMES + "sales = pd.DataFrame({'amount': [10.5, 100.0]})"


def query(sql="SELECT sum(amount) FROM sales"):
    return ToolCall("query_frames", {"sql": sql})


def test_variables_of_run_python_exist_after_restart_and_run_all(make_notebook, server, tmp_path):
    code = """import math
raw = sales
sales = sales[sales.amount > 50]
def top(): return sales.amount.max()
clean = sales * 2"""
    server.queue = [python(code), "Done."]
    notebook = make_notebook(sales=SALES, shop=ANALYST, a=ask("Clean it."))
    approve(notebook)
    notebook.value("run.wait().status")
    notebook.cells["use"] = "found = [len(raw), float(clean.amount.sum()), math.floor(top())]"
    notebook.restart().run_all()
    assert notebook.value("[found, run.reused, run.stale]") == [[2, 200.0, 100], True, False]
    assert notebook.snapshots("changes")

    notebook.run("purge", "run.session.archive()\nJournal().purge()")
    assert notebook.snapshots("changes") == []


def test_notebook_tool_depends_only_on_the_frames_that_it_names(make_notebook, server):
    server.queue = [ToolCall("list_variables", {}), query(), "110.5", "7"]
    notebook = make_notebook(sales=SALES + "\nother = sales.copy()", shop=ANALYST, a=ask("Sum it."))
    notebook.run("more", "other['amount'] = 0\nlater = other.copy()")
    assert notebook.run("a").reused
    notebook.run("more", "sales['amount'] = 3.5")
    assert "Redone from step 5: `sales` changed" in notebook.run("a").text
    assert (notebook.value("run.output"), server.count) == ("7", 4)


# Unfinished runs and approvals.


@pytest.mark.parametrize("restart", [False, True])
def test_guarantee_11_approving_anns_refund_refunds_ann(make_notebook, world, restart):
    first = "agent = make('ann')\nrun = agent.run('use refund x')"
    notebook = make_notebook(make=MAKE, a=first, b="agent = make('bob')")
    if restart:
        notebook.restart().run_each("load", "make")
        notebook.run("both", "agent = make('ann')\nagent = make('bob')\nrun = " + LAST)
    approve(notebook)
    notebook.until("run.status == 'done'")
    assert world.effects == ["refund ann"]


def test_redefined_tool_takes_over_with_new_code_but_not_with_other_values(make_notebook, world):
    refund = "@tool\ndef refund(item: str, who={!r}): return act(f'{} {{who}}')"
    agent = "shop = Agent('shop', model='test-model', tools=[refund])"
    notebook = make_notebook(
        tool=refund.format("ann", "refund"), shop=agent, a=ask("use refund x\nuse refund y")
    )
    for who, verb in (("bob", "refund"), ("ann", "credit")):
        notebook.run("tool", refund.format(who, verb))
        approve(notebook)
        notebook.until(
            f"run.status == 'done' or [s.number for s in run.pending] == [5] and {who == 'bob'}"
        )
    assert world.effects == ["refund ann", "credit ann"]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("amount = 500", "`amount`"),
        ("bank = threading.Lock()", "`bank`"),
        ("API_KEY = 'live'", "`API_KEY`"),
    ],
)
def test_approval_does_not_count_once_the_calls_values_differ(make_notebook, world, change, name):
    tools = """
import threading
amount, bank, API_KEY = 5, threading.Lock(), "test"
@tool
def wire(item: str): return act(f"wire {bank and API_KEY and amount}")
shop = Agent("shop", model="test-model", tools=[wire])
"""
    notebook = make_notebook(shop=tools, a=ask("use wire x"))
    notebook.run("change", change)
    approve(notebook)
    notebook.shows(notebook.shown["a"], f"{name} changed after this call was proposed")
    assert (notebook.value("run.status"), world.effects) == ("waiting", [])
    approve(notebook)
    notebook.until("run.status == 'done'")
    assert len(world.effects) == 1


def test_run_continues_with_values_that_change_while_the_kernel_lives(shop, world):
    shop.run("a", ask("use price tea\nuse pay x\nuse price tea"))
    shop.run("prices", "PRICES = {'tea': 5}")
    approve(shop)
    assert shop.value("run.wait().output") == "tea costs 2 | did pay x | tea costs 5"


def two_sums(make_notebook, server, world, kept=("sales",), **cells):
    server.queue = [query(), ToolCall("look", {"item": "x"}), query()]
    notebook = make_notebook(**cells, shop=ANALYST)
    kill_in(notebook, world, "look x", "a", ask("Sum it twice."), kept)
    return notebook


def sums_in(server):
    return [
        m["content"].split()[-1] for m in server.requests[-1]["messages"] if m["role"] == "tool"
    ][::2]


def test_run_waits_for_the_frames_that_it_had(make_notebook, server, world):
    notebook = two_sums(make_notebook, server, world, sales=SALES)
    notebook.start().run_each("load")
    notebook.run("shop", FRAMES + ANALYST)
    assert "It waits for `sales`" in notebook.run("a").text
    assert (notebook.value("run.status"), server.count) == ("waiting", 2)
    notebook.run("sales")
    notebook.until("run.status == 'done'")
    assert sums_in(server) == ["110.5", "110.5"]


@pytest.mark.parametrize("way", ["continue", "put back", "run the cell"])
def test_guarantee_11_run_pauses_if_values_differ_after_a_restart(
    make_notebook, server, world, way
):
    notebook = two_sums(make_notebook, server, world, sales=SALES)
    notebook.start().run("load")
    notebook.run("sales", SALES + " * 100")
    notebook.shows(notebook.run("shop"), "is paused. Since it last ran, `sales` changed.")
    assert server.count == 2

    if way == "continue":
        notebook.value(f"{LAST}.resume().status")
    elif way == "put back":
        notebook.run("sales", SALES)
    else:
        server.queue.insert(0, ToolCall("look", {"item": "y"}))
        assert "Redone from step 3" in notebook.run("a").text
    notebook.until(f"{LAST}.status == 'done'")
    expected = {"continue": ["110.5", "11050.0"], "put back": ["110.5"] * 2}
    assert sums_in(server) == expected.get(way, ["11050.0"] * 2)


# Coming back.


def test_cell_that_only_an_earlier_kernel_ran_is_not_run(make_notebook, server, world):
    notebook = make_notebook(sales=SALES, shop=ANALYST, a="", cents="sales['amount'] *= 100")
    notebook.restart().run_each("load", "sales", "shop")
    server.queue = [query(), ToolCall("look", {"item": "x"}), query()]
    kill_in(notebook, world, "look x", "a", ask("Sum it twice."))
    assert "Restoring sales" in cli("resume", notebook.path)
    assert sums_in(server) == ["110.5", "110.5"]
    assert notebook.snapshots("values") == []


def test_frame_that_a_helper_changed_in_place_comes_back_as_it_was(
    make_notebook, server, world, tmp_path
):
    (tmp_path / "cleaning.py").write_text("def drop_tests(df): df.drop(1, inplace=True)\n")
    clean = "from cleaning import drop_tests\ndrop_tests(sales)"
    cli("resume", two_sums(make_notebook, server, world, sales=SALES, clean=clean).path)
    assert sums_in(server) == ["10.5", "10.5"]


@pytest.mark.parametrize("limit", ["512", "0"])
def test_unsafe_tool_that_a_cell_calls_is_not_called_again(
    make_notebook, server, world, monkeypatch, limit
):
    monkeypatch.setenv("DURABLE_AGENT_SNAPSHOT_MB", limit)
    sample = "sales = sales.sample(2, random_state=1)\nsend('mail')\nsales['sent'] = True"
    notebook = two_sums(
        make_notebook, server, world, ["sales"] * (limit != "0"), sales=SALES, sample=sample
    )
    assert ("Restoring sales" in cli("resume", notebook.path)) == (limit != "0")
    assert (sums_in(server), world.effects.count("send mail")) == (["110.5", "110.5"], 1)


def test_tools_changes_come_back_and_no_secret_is_kept(make_notebook, server, world):
    key = "tok-4f9a1c77e2b04d5e8a36"
    tools = CACHING.replace("tools=[fetch]", "tools=[fetch, look]").replace(
        "calls += 1", "calls += bool(SETTINGS and NOTES)"
    )
    secrets = f"""
os.environ['SHOP_TOKEN'] = {key!r}
SETTINGS = {{'token': {key!r}}}
NOTES = ['use ' + os.environ['SHOP_TOKEN']]
"""
    notebook = make_notebook(secrets=secrets, shop=tools)
    kill_in(notebook, world, "look x", "a", ask("use fetch a\nuse look x\nuse fetch b"), ["CACHE"])
    assert not [
        path
        for path in notebook.data.rglob("*")
        if path.is_file() and key.encode() in path.read_bytes()
    ]
    cli("resume", notebook.path)
    assert [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool"][:3] == [
        "1",
        "did look x",
        "2",
    ]


# A conversation is what the page shows.


@pytest.mark.parametrize("ids", ["kept", "changed", "missing"])
def test_deleting_inserting_and_moving_cells_are_edits(make_notebook, server, ids):
    notebook = make_notebook(
        ids, prices=PRICES, shop=PRICE, **{word: ask(word) for word in ("One", "Two", "Three")}
    )
    set_up = {key: notebook.cells[key] for key in ("load", "prices", "shop")}
    orders = [("One Three", 1), ("One Four Three", 2), ("One Three Four", 1), ("One Two Three", 0)]
    for words, paid in orders:
        before, notebook.cells = server.count, set_up | {word: ask(word) for word in words.split()}
        notebook.restart().run_all()
        prompts = notebook.value(
            "[m['content'] for m in run.session.messages if m['role'] == 'user']"
        )
        assert (prompts, server.count - before) == (words.split(), paid)


def test_unsaved_cell_is_not_taken_for_a_deleted_one(shop, server):
    shop.finish(shop._request(ask("One"), {"cellId": "unsaved"}))
    shop.run("b", ask("Two"))
    assert server.last_prompts == ["One", "Two"]


def test_prompt_from_outside_stays_with_the_run_that_it_followed(shop, server):
    shop.run("a", ask("One"))
    cli("send", shop.path, "shop", "aside", "--wait")
    shop.run("b", ask("Two"))
    shop.run("c", ask("Three"))
    del shop.cells["b"]
    shop.save()
    shop.run("c")
    assert server.last_prompts == ["One", "aside", "Three"]


def test_run_again_on_each_cell_makes_one_new_conversation(shop, server):
    for word in ("One", "Two", "Three"):
        shop.run(word, ask(word))
    shop.run("terse", "shop.instructions = 'Be terse.'")
    outputs = "__import__('durable_agent')._api.host.current().outputs._live"
    for place in range(3):
        board = f"{outputs}[{place}].board"
        shop.value(f"{board}.handle({{'type': 'again', 'panel': {board}.panels[0].id}})")
        until(lambda place=place: server.count == 4 + place)
        shop.until("run.status == 'done'")
    assert shop.value("[s.name for s in Journal().sessions]") == ["shop~1", "shop"]
    assert (server.count, server.last_prompts) == (6, ["One", "Two", "Three"])
