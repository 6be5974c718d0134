"""Sleeps, signals, suspension, and beginning afresh."""

import asyncio
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from durable_agent import InvalidInput, RunFailed, sleep, wait_for, workflow, workflows
from durable_agent._runtime.agents import registry
from durable_agent._tools.caller import callers
from support.engines import engine_of
from support.sizes import size
from support.waiting import until


class Review(BaseModel):
    text: str


@pytest.fixture
def reviewed():
    @workflow
    def reviewed():
        wait_for("ready")
        return [wait_for("review", Review).text for _ in range(2)]

    return reviewed


@pytest.fixture
def skip(journal, runtime):
    def skip(seconds):
        runtime.skipped += seconds
        engine_of(journal).loop.call(engine_of(journal).wake_all)

    return skip


def test_short_sleeps_are_waited_out():
    @workflow
    def naps():
        began = workflows.now()
        sleep(0.02)
        sleep(timedelta(milliseconds=20))
        sleep(began + timedelta(milliseconds=80))
        sleep(datetime(2020, 1, 1))
        return (workflows.now() - began).total_seconds()

    assert naps.run().output >= 0.08


@pytest.mark.parametrize("duration", ["soon", True, float("nan"), None])
def test_sleep_refuses_what_is_no_time(duration):
    with pytest.raises(RunFailed, match="seconds, a timedelta or a datetime"):
        workflow(lambda: sleep(duration), name="nap").run()


def test_long_sleep_returns_holds_no_thread_and_is_not_begun_again(did, crash, journal, skip):
    @workflow
    def patient():
        did.send("a")
        sleep(timedelta(days=2))
        return did.send("b")

    run = patient.run(session="s")
    reason, day = run.reason, (datetime.now(UTC) + timedelta(days=2)).date()
    assert (run.status, f"sleeps until {day}" in reason) == ("waiting", True)
    assert journal.sql("SELECT status FROM runs") == [("waiting",)]
    until(lambda: not callers)
    crash()
    skip(86_400)
    run = journal.session("s").resume()
    assert run.reason == reason
    skip(86_401)
    assert (run.wait().output, did) == ("did send b", ["send a", "send b"])


@pytest.mark.parametrize("is_async", [False, True])
def test_suspending_runs_no_task_of_except_or_finally(did, is_async):
    def plain():
        try:
            wait_for("go")
        except BaseException:
            did.send("except")
        finally:
            did.send("finally")

    async def branch():
        try:
            await wait_for("go")
        except BaseException:
            await did.send.start("except")
        finally:
            await did.send.start("finally")

    async def grouped():
        async with asyncio.TaskGroup() as group:
            group.create_task(branch())

    run = workflow(grouped if is_async else plain).run()
    until(lambda: not callers)
    assert (did, len(run.steps)) == ([], 2)
    run.session.signal("go")
    assert (run.wait().status, did) == ("done", ["send finally"])


def test_signals_are_kept_validated_and_counted_once(reviewed):
    run = reviewed.run()
    session = run.session
    session.signal("review", {"wrong": 1})
    for _ in range(2):
        session.signal("review", Review(text="early"), request_id="1")
    session.signal("ready")
    until(lambda: len(run.steps) == 4)
    with pytest.raises(InvalidInput, match="text: Field required"):
        session.signal("review", {"wrong": 1})
    with pytest.raises(InvalidInput, match="already names another"):
        session.signal("review", {"text": "other"}, request_id="1")
    session.signal("review", {"text": "late"}, request_id="2")
    assert run.wait().output == ["early", "late"]
    session.signal("review", {"text": "late"}, request_id="2")
    with pytest.raises(InvalidInput, match="takes no more signals"):
        session.signal("review", {"text": "too late"})


def test_dropped_early_signal_is_reported(reviewed):
    run = reviewed.run()
    run.session.signal("review", 5)
    run.session.signal("ready")
    until(lambda: "An early signal 'review' was dropped" in (run.reason or ""))
    with pytest.raises(InvalidInput, match="takes signals"):
        run.session.steer("Hurry.")


def test_signal_is_checked_against_the_stored_schema_without_the_code(reviewed, crash, journal):
    run = reviewed.run(session="s")
    run.session.signal("ready")
    until(lambda: len(run.steps) == 3)
    crash()
    registry.clear()
    with pytest.raises(InvalidInput, match="'text' is a required property"):
        journal.session("s").signal("review", {})
    for text in "ab":
        journal.session("s").signal("review", {"text": text})
    reviewed.max_steps = 10
    assert journal.session("s").resume().output == ["a", "b"]


def test_timeouts_and_races_are_durable():
    @workflow
    async def impatient():
        missed = []
        for wait in (
            lambda: wait_for("never", timeout=0.01),
            lambda: asyncio.wait_for(wait_for("never"), 0.01),
        ):
            try:
                await wait()
            except TimeoutError:
                missed.append(True)
        racers = [asyncio.create_task(each) for each in (sleep(9999), asyncio.sleep(0.01, "quick"))]
        [first], _ = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
        return missed, first.result()

    run = impatient.start().wait()
    assert run.output == ([True, True], "quick")
    assert {step.status for step in run.steps} == {"done", "failed", "cancelled"}


@pytest.mark.parametrize(
    ("wait", "told"),
    [
        (lambda: asyncio.Event().wait(), "not a step"),
        (lambda: asyncio.to_thread(print), "Do that in a task"),
        (lambda: asyncio.open_connection("127.0.0.1", 9), "Do that in a task"),
    ],
)
def test_waiting_for_anything_else_is_an_error(wait, told):
    @workflow
    async def astray():
        await wait()

    with pytest.raises(RunFailed, match=told):
        astray.run()


def test_loop_that_carries_on_wakes_as_cheaply_as_a_new_one(desk, crash, journal):
    agent, entered = desk.agent(), []

    @workflow(max_steps=10)
    def watch(lap: int, laps: int):
        entered.append(lap)
        sleep(0) if lap < laps else wait_for("go")
        if lap % 100 == 0:
            agent.run(f"Lap {lap}.")
        return lap if lap == laps else workflows.carry_on(lap + 1, laps)

    laps = 30
    watch.run(0, laps, session="s")
    crash()
    entered.clear()
    journal.session("s").signal("go")
    assert (journal.session("s").resume().output, entered) == (laps, [laps])


def test_carrying_on_without_a_wait_is_a_runaway():
    assert workflow(lambda: workflows.carry_on(), name="spin", max_steps=5).run().status == "paused"


@pytest.mark.slow
def test_thousands_of_sleeping_runs_hold_no_threads(journal, skip):
    runs = size(10_000, 1000)

    @workflow
    def sleeper(number: int):
        sleep(timedelta(days=1))
        return number

    before = threading.active_count()
    batch = sleeper.map(range(runs), concurrency=100).wait()
    assert journal.sql("SELECT count(*) FROM log WHERE data LIKE '%\"due\"%'") == [(runs,)]
    until(lambda: not callers and threading.active_count() <= before + 1)
    skip(86_401)
    assert [run.output for run in batch.wait().runs] == [*range(runs)]


@pytest.mark.parametrize(("late", "output"), [(False, "in time"), (True, "later")])
def test_signal_and_timer_end_in_the_order_they_fell_due(crash, journal, late, output, skip):
    @workflow
    async def impatient():
        try:
            async with asyncio.timeout(0.5 if late else 3600):
                await wait_for("go")
            return "in time"
        except TimeoutError:
            await wait_for("go")
            return "later"

    run = impatient.start(session="s")
    until(lambda: len(run.steps) >= 3)
    began = time.time()
    crash()
    registry.clear()
    until(lambda: not late or time.time() > began + 0.6)
    journal.session("s").signal("go")
    skip(7200)
    impatient.max_steps = 10
    assert journal.session("s").resume().output == output


def test_wait_that_is_resumed_keeps_its_timeout(journal):
    with pytest.raises(RunFailed, match="in time"):
        workflow(lambda: wait_for("go", timeout=0.01), name="listen").start(session="s").wait()
    with pytest.raises(RunFailed, match="in time"):
        journal.session("s").resume().wait(20)
    assert [step.status for step in journal.session("s").steps[1:]] == ["failed", "failed"]
