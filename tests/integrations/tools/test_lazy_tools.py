"""Tools by import path: imported on use, and gated as themselves."""

import sys
from pathlib import Path

import pytest

from durable_agent import InvalidInput, LazyTools, tool
from durable_agent.testing import crash_test, replay
from support.mcp_servers import caller, calls_of, made, offered
from support.programs import run_script
from support.waiting import until

ORDERS = '''
import os, time
from pathlib import Path
from durable_agent import Context, Document, tool

while Path("hold import").exists():
    Path("importing").touch()
    time.sleep(0.01)

class Basket(Document):
    paid: list[int] = []

def act(effect):
    with open("effects", "a") as effects:
        effects.write(effect + "\\n")
    if Path(f"die {effect}").exists():
        Path(f"die {effect}").unlink()
        os.kill(os.getpid(), 9)
    return effect

@tool(replay="safe")
async def look(order: int) -> str:
    """Look up an order.

    At length.
    """
    return act(f"look {order}")

@tool(needs_approval=lambda arguments: arguments["amount"] > 9)
def pay(amount: int, basket: Basket) -> str:
    """Pay money back."""
    basket.paid.append(amount)
    return act(f"pay {amount}")

def bare() -> str:
    return act("bare")

@tool(needs_approval=False, undo=lambda result: act("unbook"))
def book() -> str:
    return act("book")
'''
PATHS = ["lazy_shop.orders:look", "lazy_shop:pay", "lazy_shop.orders:bare"]


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    (tmp_path / "lazy_shop").mkdir()
    (tmp_path / "lazy_shop/__init__.py").write_text("from .orders import pay")
    (tmp_path / "lazy_shop/orders.py").write_text(ORDERS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in imported():
        del sys.modules[name]


def imported():
    return [name for name in sys.modules.copy() if name.startswith("lazy_")]


def through(name, **arguments):
    return "call_tool", {"name": name, "arguments": arguments}


def test_searching_imports_nothing_and_describing_gives_the_schema():
    tools = LazyTools(PATHS)
    queries = [("find_tools", {"query": words}) for words in ("orders", "money", "zebra")]
    orders, money, none = (step.output for step in made(tools, *queries))
    assert (orders, money) == ("- look: Look up an order.", "- pay: Pay money back.")
    assert none.startswith("Nothing matches")
    assert not imported()
    (described,) = made(tools, ("describe_tool", {"name": "pay"}))
    assert [*described.output["arguments"]["properties"]] == ["amount"]


def test_the_step_and_its_gate_are_the_real_tools(world):
    calls = [through("look", order=1), through("pay", amount=5), through("pay", amount=50)]
    agent = caller([LazyTools(*PATHS)], *calls, through("bare"))
    before = agent.__definition__().spec.fingerprint
    run = agent.run("go")
    (gate,) = run.pending
    assert (gate.name, gate.input) == ("pay", {"amount": 50})
    assert world.effects == ["look 1", "pay 5"]
    run.session.allow("call_tool")
    run.session.approve(gate, arguments={"amount": 20})
    until(lambda: [step.name for step in run.pending] == ["bare"])
    assert world.effects == ["look 1", "pay 5", "pay 20"]
    assert run.session.document(sys.modules["lazy_shop.orders"].Basket).paid == [5, 20]
    assert agent.__definition__().spec.fingerprint == before


def test_no_odd_call_gets_past_a_gate(world):
    @tool
    def native() -> None:
        world.hold("native")

    run = caller(
        [native, LazyTools(PATHS)],
        through("native"),
        ("call_tool", {"name": "call_tool", "arguments": {"name": "bare"}}),
        ("call_tool", {"name": "pay", "amount": 50}),
        ("call_tool", {"name": "pay", "arguments": [50]}),
        through("pya"),
        through("pay", amount="much"),
        ("look", {"order": 1}),
        ("call_tool", {"name": "pay", "arguments": '{"amount": 50}'}),
    ).run("go")
    *refused, direct, encoded = calls_of(run)
    assert {step.status for step in refused} == {"failed"}
    assert "The nearest: 'pay'" in refused[-2].error
    assert 'Its schema: {"' in refused[-1].error
    assert (direct.output, encoded.name, encoded.status) == ("look 1", "pay", "waiting")
    assert world.effects == ["look 1"]
    assert not Path("hold native").exists()


def test_a_slow_import_holds_up_no_other_run(world):
    world.hold("import")
    slow = caller([LazyTools(PATHS)], through("look", order=1), name="slow").start("go")
    until(Path("importing").exists)
    assert caller([]).run("go").output == "done"
    assert slow.status == "running"
    world.release("import")
    assert calls_of(slow.wait())[0].output == "look 1"


def test_a_failed_import_fails_the_call_and_is_tried_again():
    Path("lazy_late.py").write_text("raise SystemExit('no licence')")
    tools = LazyTools({"renamed": "lazy_late:work"})
    (step,) = made(tools, through("renamed"))
    assert (step.status, step.attempts) == ("failed", 0)
    assert "from lazy_late:work, and was not called. SystemExit: no licence" in step.error
    Path("lazy_late.py").write_text("from lazy_shop.orders import look as work")
    assert made(tools, through("renamed", order=2))[0].output == "look 2"


def test_entry_points_join_paths():
    (info := Path("lazy_shop-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: lazy-shop\nVersion: 1")
    (info / "entry_points.txt").write_text("[shop.tools]\nlook-up = lazy_shop.orders:look")
    tools = [LazyTools(entry_points="shop.tools"), LazyTools("lazy_shop:pay")]
    assert not imported()
    steps = made(tools, through("look-up", order=3), through("pay", amount=1))
    assert [step.output for step in steps] == ["look 3", "pay 1"]


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: LazyTools(), "needs paths"),
        (lambda: LazyTools("shop.pay"), "such as"),
        (lambda: LazyTools([print]), "such as"),
        (lambda: LazyTools("a:pay", "b:pay"), "both named 'pay'"),
        (lambda: LazyTools(entry_points="no.such.group"), "No installed package"),
        (lambda: caller([LazyTools("a:until"), until]), "two tools named 'until'"),
    ],
)
def test_mistakes_are_refused_at_once(make, said):
    with pytest.raises(InvalidInput, match=said):
        make()


def test_five_hundred_tools_cost_the_prompt_no_more_than_three():
    for n in range(500):
        about = "Feed the wombat." if n == 321 else "Do one of many things."
        Path(f"lazy_{n}.py").write_text(f"def job_{n}(x: int):\n    '{about}'\n    return x + {n}")
    tools = LazyTools(f"lazy_{n}:job_{n}" for n in range(500))
    agent = caller([tools], ("find_tools", {"query": "wombats"}), through("job_321", x=1))
    assert len(offered(agent)) == 3
    assert agent.__definition__().spec.size < 1_500
    run = agent.run("go")
    run.session.approve(run.pending[0])
    assert [step.output for step in calls_of(run.wait())] == ["- job_321: Feed the wombat.", 322]
    assert imported() == ["lazy_321"]


def test_a_session_replays_before_its_tools_are_imported(world):
    run = caller([LazyTools(PATHS)], through("look", order=1)).run("go")
    assert replay(run.session, caller([LazyTools(PATHS)], through("look", order=1))).ok
    assert world.effects == ["look 1"]


@pytest.mark.slow
def test_a_crash_test_sees_the_real_tools():
    agent = caller([LazyTools(PATHS)], through("pay", amount=1))
    report = crash_test(agent, "go")
    assert report.ok
    assert any(point.kind == "call" and "pay" in point.what for point in report.points)


@pytest.mark.slow
def test_after_a_kill_only_the_safe_one_runs_again(world):
    script = f"""
        from durable_agent import LazyTools
        from durable_agent.testing import ScriptedModel, ToolCall
        calls = {[through("look", order=1), through("pay", amount=1)]}
        model = ScriptedModel([*(ToolCall(*call) for call in calls), "done"])
        run = Agent("a", model=model, tools=[LazyTools({PATHS})]).run("go")
        print(*[step.status for step in run.steps if step.kind == "tool"])
    """
    world.die_in("look 1")
    world.die_in("pay 1")
    run_script(script, status=-9)
    run_script(script, status=-9)
    assert run_script(script) == ["done interrupted"]
    assert world.effects == ["look 1", "look 1", "pay 1"]


@pytest.mark.slow
def test_a_new_process_imports_what_a_subagent_or_a_rollback_needs(world):
    Path("lazy_team.py").write_text(
        "from durable_agent import Agent\n"
        "from durable_agent.testing import ScriptedModel, ToolCall\n"
        "from lazy_shop.orders import bare, look\n"
        "script = [ToolCall('look', {'order': 1}), 'seen']\n"
        "helper = Agent('helper', model=ScriptedModel(script), tools=[look]).as_tool()"
    )
    script = """
        from durable_agent import LazyTools
        from durable_agent.testing import ScriptedModel, ToolCall
        model = ScriptedModel([ToolCall("book"), ToolCall("helper", {"prompt": "go"}), "done"])
        tools = LazyTools("lazy_shop.orders:book", "lazy_team:helper")
        run = Agent("a", model=model, tools=[tools]).run("go", request_id="1")
    """
    world.die_in("look 1")
    run_script(script, status=-9)
    assert run_script(script + "    print(run.status)") == ["done"]
    run_script(script + "    run.rollback()")
    assert world.effects == ["book", "look 1", "look 1", "unbook"]
