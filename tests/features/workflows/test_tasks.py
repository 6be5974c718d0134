"""Tasks, their results and errors, and replay."""

import asyncio
import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from durable_agent import (
    Block,
    Context,
    Document,
    FatalError,
    InvalidInput,
    RunFailed,
    TaskFailed,
    hook,
    task,
    wait_for,
    workflow,
    workflows,
)
from support.waiting import until

pytestmark = pytest.mark.quick


class Receipt(BaseModel):
    total: Decimal
    on: date


@dataclasses.dataclass
class Point:
    x: int


class OutOfStock(KeyError):
    def __init__(self, item, left):
        super().__init__(item)
        self.left = left


def replayed(run, crash, journal):
    """The workflow ends with `wait_for("go")`."""
    name = run.session.name
    crash()
    journal.session(name).signal("go")
    return journal.session(name).resume()


def test_tasks_are_steps_and_plain_functions_elsewhere(did):
    @workflow
    def errand(item: str, times: int = 2) -> list[str]:
        return [did.look(item) for _ in range(times)] + [did.send(item)]

    run = errand.run("a")
    assert run.output == ["did look a", "did look a", "did send a"]
    assert [(s.kind, s.name) for s in run.steps[1:]] == [("task", "look")] * 2 + [("task", "send")]
    assert (run.steps[3].input, did.send("b")) == ({"item": "a"}, "did send b")
    assert errand.run("a", request_id="r") == errand.run(item="a", request_id="r")


def test_results_and_errors_are_alike_at_every_replay(crash, journal):
    seen, calls = [], []

    @task
    def bill(total: Decimal) -> tuple[Receipt, set[int], Point]:
        calls.append(total)
        return Receipt(total=total, on=date(2026, 1, 2)), {1}, Point(3)

    @task
    def fail(how: str):
        calls.append(how)
        raise {"own": OutOfStock("pen", 0), "os": FileNotFoundError(2, "Gone", "a.txt")}[how]

    @workflow
    def shop() -> Receipt:
        found = [bill(Decimal("1.10"))]
        for how in ("own", "os"):
            try:
                fail(how)
            except (OutOfStock, OSError) as error:
                found.append((type(error), str(error), vars(error)))
        seen.append([*found, workflows.now(), workflows.random(), workflows.uuid()])
        wait_for("go")
        return found[0][0]

    run = replayed(shop.run(), crash, journal)
    receipt = Receipt(total=Decimal("1.10"), on=date(2026, 1, 2))
    assert (run.output, calls) == (receipt, [Decimal("1.10"), "own", "os"])
    assert len(seen) > 1
    assert all(each == seen[0] for each in seen)
    assert seen[0][:3] == [
        (receipt, {1}, Point(3)),
        (OutOfStock, "'pen'", {"left": 0}),
        (FileNotFoundError, "[Errno 2] Gone: 'a.txt'", {}),
    ]


@pytest.mark.parametrize(
    ("replay", "error", "attempts"),
    [("safe", OSError, 4), ("safe", FatalError, 1), ("never", OSError, 1)],
)
def test_only_safe_tasks_are_retried(quick_retries, replay, error, attempts):
    keys = []

    @task(replay=replay)
    def flaky(context: Context):
        keys.append(context.idempotency_key)
        raise error("no")

    with pytest.raises(RunFailed, match=f"{error.__name__}: no"):
        workflow(lambda: flaky(), name="once").run()
    assert (len(keys), len({*keys})) == (attempts, 1)


def test_resuming_a_failed_run_makes_the_failed_task_again(did, journal):
    broken = [True]

    @task(replay="safe", retries=0)
    def fetch() -> int:
        return 1 // (not broken)

    @workflow
    def errand():
        return did.send("a"), fetch()

    with pytest.raises(RunFailed, match="ZeroDivisionError"):
        errand.run(session="s")
    broken.clear()
    assert (journal.session("s").resume().output, did) == (("did send a", 1), ["send a"])


def test_unsafe_task_that_is_a_method_waits_at_a_gate_as_an_agents_tool(desk):
    class Till:
        @task
        def pay(self, item: str) -> None:
            desk.effects.append(item)

    run = desk.agent(Till().pay).run("use pay a")
    assert (run.status, desk.effects) == ("waiting", [])


def test_tasks_take_documents_and_gates():
    class Tally(Document):
        count: int = 0

    @task(needs_approval=lambda arguments: arguments["by"] > 1)
    def add(by: int, tally: Tally) -> int:
        tally.count += by
        return tally.count

    @workflow
    def count():
        add(1)
        add(2)
        try:
            add(3)
        except TaskFailed as error:
            return str(error)

    run = count.run()
    run.session.approve(run.pending[0], {"by": 10})
    run.session.deny(until(lambda: run.pending)[0], "Too much.")
    assert run.wait().output == "add(by=3) was denied. Too much."
    assert run.session.document(Tally).count == 11


@pytest.mark.parametrize("rerun", [False, True])
def test_interrupted_task_waits_for_a_person(did, crash, journal, rerun):
    @workflow
    def errand():
        return did.look("a"), did.send("a")

    hold = did.hold("send a")
    errand.start(session="s")
    until(lambda: "send a" in did)
    crash()
    hold.set()
    session = journal.session("s")
    run = session.resume()
    [step] = run.pending
    assert (run.status, step.status) == ("waiting", "interrupted")
    assert f'resolve("{step.code}"' in run.reason
    assert journal.sql("SELECT status FROM runs") == [("waiting",)]
    for wrong in ({}, {"output": "x", "rerun": True}, {"output": {"not": "text"}}):
        with pytest.raises(InvalidInput):
            session.resolve(step, **wrong)
    right, other = ({"rerun": True}, {"output": "sent"})[:: 1 if rerun else -1]
    for _ in range(2):
        session.resolve(step.code, **right)
    assert run.wait().output == ("did look a", "did send a" if rerun else "sent")
    assert did == ["look a", *["send a"] * (1 + rerun)]
    with pytest.raises(InvalidInput, match="another way"):
        session.resolve(step, **other)


def test_parallel_tasks_overlap_and_replay_in_the_order_they_ended(crash, journal):
    together, turn, orders = threading.Barrier(3), threading.Semaphore(0), []

    @task
    async def race(n: int) -> int:
        await asyncio.to_thread(together.wait)
        await asyncio.to_thread(turn.acquire if n != 2 else int)
        return n

    @task
    def heard(n: int):
        turn.release()

    @workflow
    async def races():
        order = []
        for next_one in asyncio.as_completed([race(n) for n in range(3)]):
            order.append(await next_one)
            await asyncio.to_thread(heard, order[-1])
        orders.append(order)
        await wait_for("go")
        return order

    assert replayed(races.run(), crash, journal).output == orders[0]
    assert (orders[0][0], sorted(orders[0])) == (2, [0, 1, 2])


def test_sync_workflow_starts_tasks_side_by_side(monkeypatch):
    monkeypatch.setattr("durable_agent._features.workflows.rules.MOST_TASKS", 4)
    monkeypatch.setattr("durable_agent._features.workflows.instance.MOST_CALLS_AHEAD", 5)
    together = threading.Barrier(4)

    @task
    def meet(n: int) -> int:
        together.wait()
        return n

    @task
    async def double(n: int) -> int:
        return 2 * n

    async def doubles(numbers):
        return await asyncio.gather(*map(double, numbers))

    @workflow
    def fan():
        started = [meet.start(n) for n in range(12)]
        return asyncio.run(doubles([each.result() for each in started]))

    assert fan.run().output == [*range(0, 24, 2)]


@pytest.mark.parametrize("way", ["name", "attribute", "item"])
def test_task_in_a_thread_pool_is_refused_and_not_run(did, way):
    held = {"name": did.send, "attribute": did, "item": {"send": did.send}}[way]

    @workflow
    def pooled():
        send = held if way == "name" else held.send if way == "attribute" else held["send"]
        with ThreadPoolExecutor() as pool:
            return list(pool.map(send, "ab"))

    with pytest.raises(RunFailed, match="cannot be journalled"):
        pooled.run()
    assert did == []


@pytest.mark.parametrize("waits", [True, False])
def test_runaway_pauses_and_goes_on_when_the_limit_is_raised(did, waits):
    @workflow(max_steps=5)
    def spin():
        for _ in range(8):
            did.look("a") if waits else workflows.random()
        did.send("a")

    run = spin.run()
    assert (run.status, len(run.steps)) == ("paused", 6)
    assert "max_steps is 5" in run.reason
    spin.max_steps = 100
    assert run.wait().status == "done"
    assert workflow(lambda: None, name="any").max_steps == 100_000


def test_prints_are_not_repeated_by_replay(crash, journal, capsys):
    @workflow
    def chatty():
        print("before")
        wait_for("go")
        print("after")

    replayed(chatty.run(), crash, journal)
    assert capsys.readouterr().out == "before\nafter\n"


def test_bad_definitions_and_arguments_are_refused(did, journal):
    @workflow
    def errand(count: int, anything=None):
        pass

    def takes_context(context: Context):
        pass

    for refused in (
        lambda: errand.run("many"),
        lambda: errand.run(),
        lambda: errand.run(1, object()),
        lambda: errand(1),
        lambda: did.look.start("a"),
        lambda: wait_for("go"),
        lambda: workflow(takes_context),
        lambda: workflow(did.look),
        lambda: workflow(lambda: None, max_steps=0),
        lambda: task(retries=2)(lambda: None),
        lambda: task(tries=2),
        lambda: task(undo=lambda result, other, more: None)(lambda one: None),
    ):
        with pytest.raises(InvalidInput):
            refused()
    assert journal.sessions == []


def test_result_that_a_hook_withholds_is_an_error_and_not_a_value(did):
    @hook("after_tool")
    def withhold(event):
        raise Block("Private.")

    with pytest.raises(RunFailed, match=r"TaskFailed.*withheld. Private"):
        workflow(lambda: did.look("a"), name="errand", hooks=[withhold]).run()


def test_workflow_does_not_end_before_its_hooks_have_seen_every_result(did):
    seen = []

    @workflow(hooks=[hook("after_tool")(lambda event: seen.append(event.output))])
    def errand():
        did.send.start("a")

    assert (errand.run().status, seen) == ("done", ["did send a"])
