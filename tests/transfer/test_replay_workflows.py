"""Today's workflow against a recorded session."""

import asyncio
import threading

import pytest

from durable_agent import RunFailed, sleep, task, wait_for, workflow, workflows
from durable_agent._runtime.agents import registry
from durable_agent._tools.interface import Interrupted
from durable_agent.testing import replay


def test_unchanged_workflow_passes_with_its_signal_sleep_and_child(shop):
    session = shop.fulfilled()
    shop.calls.clear()
    report = replay(session, shop.fulfil)
    assert (report.ok, report.steps, shop.calls) == (True, len(session.steps) + 4, [])
    assert replay(session, shop.fulfil, tools="live")
    assert shop.calls == ["reserve 7", "look late"]
    shop.helper.instructions = "Hinder."
    assert replay(session, shop.fulfil).first_difference.session == "order/6-helper"


def test_edits_are_named_at_their_first_step(shop):
    def made(order="7", nap=0, kind=int, more=False, plus=0, fail=False, **options):
        @workflow(journal=shop.journal, **options)
        def trip() -> int:
            shop.reserve(order)
            sleep(nap)
            nights = wait_for("nights", kind)
            if more:
                shop.charge(order)
            if fail:
                raise ValueError("No room.")
            return nights + plus

        return trip

    run = made().run()
    assert replay(run.session, made())
    assert replay(run.session, made(order="8")).first_difference.step == 2
    run.session.signal("nights", 2)
    session = run.wait().session
    assert replay(session, made())
    for change, step, words in [
        ({"order": "8"}, 2, '-asks for reserve(order="7")\n+asks for reserve(order="8")'),
        ({"nap": 86_400}, 3, "+asks for sleep(seconds=86400"),
        ({"kind": list[str]}, 4, "valid array"),
        ({"more": True}, 4, "-returns 2\n+asks for charge"),
        ({"plus": 1}, 4, "-2\n+3"),
        ({"fail": True}, 4, "+raises ValueError: No room."),
        ({"max_steps": 2}, 4, "+pauses"),
    ]:
        report = replay(session, made(**change))
        assert report.first_difference.step == step and words in report.diff, report


def test_race_time_out_chance_and_laps_go_as_they_went(shop):
    release = threading.Event()

    @task(replay="safe")
    def slow() -> str:
        release.wait()
        return "slow"

    @task(replay="safe")
    def lets_go(after: str) -> None:
        release.set()

    def made(stride):
        @workflow(journal=shop.journal)
        async def race(lap: int) -> list:
            order = []

            async def note(started):
                order.append(await started)
                await lets_go.start(order[-1])

            await asyncio.gather(note(slow.start()), note(shop.reserve.start("a")))
            with pytest.raises(TimeoutError):
                await wait_for("never", timeout=0.01)
            if lap < 1:
                workflows.carry_on(lap + stride)
            return [*order, workflows.random(), str(workflows.now())]

        return race

    session = made(1).run(0).wait().session
    assert replay(session, made(1))
    assert '+  "lap": 2' in replay(session, made(2)).diff


def test_resolved_task_and_rollback_replay_and_a_changed_undo_shows(shop):
    def refund(result):
        shop.act("refund")

    def made(charge_undo=refund, ship_undo=None):
        @task(undo=charge_undo)
        def charge() -> int:
            raise Interrupted("The line went dead.")

        @task(undo=ship_undo)
        def ship(cents: int) -> None: ...

        @workflow(journal=shop.journal)
        def order() -> None:
            ship(charge())
            raise ValueError("Lost.")

        return order

    run = made().run()
    run.session.resolve(run.pending[0], output=5)
    with pytest.raises(RunFailed, match="rolled back"):
        run.wait()
    assert replay(run.session, made(), tools="live") and shop.calls == ["refund"]
    for change, step in (({"charge_undo": None}, 5), ({"ship_undo": lambda result: None}, 4)):
        found = replay(run.session, made(**change)).first_difference
        assert (found.step, found.what) == (step, "the undo")


def test_hooks_of_a_workflow_replay(shop):
    def made(mark):
        class Hooks:
            def run_start(self, event):
                return {"order": "8"}

            def run_end(self, event):
                return event.output + mark

        @workflow(journal=shop.journal, hooks=[Hooks()])
        def trip(order: str) -> str:
            return shop.reserve(order)

        return trip

    run = made("!").run("7")
    assert run.output == "did reserve 8!" and replay(run.session, made("!"), hooks="live")
    assert "did reserve 8?" in replay(run.session, made("?"), hooks="live").diff


def test_other_agents_of_a_session_are_found_by_name_or_noted(shop):
    session, agent = shop.delegated(), shop.agent()
    agent.run("use look a", session=session)
    whole = replay(session, agent)
    assert (whole.ok, whole.notes) == (True, [])
    registry.clear()
    part = replay(session, agent)
    assert part.ok and part.steps < whole.steps and "'boss' was not replayed" in part.notes[0]
