"""What the journal holds of inputs, and what leaves it."""

import pytest

from durable_agent import Agent, InvalidInput, Journal, task, tool, workflow
from durable_agent._core.audit import audit
from durable_agent._core.events import Change
from durable_agent._core.inputs import ChangeGraph, follow
from support.engines import engine_of
from support.waiting import until


def priced(desk, prices, **options):
    @tool(replay="safe", **options)
    def price(item: str) -> str:
        return f"{item} costs {prices[item]}"

    return desk.agent(price)


def hashes_in(journal):
    rows = journal.sql(
        "SELECT value ->> 'value:prices@priced' FROM events WHERE type = 'step.inputs'"
    )
    return [digest for (digest,) in rows]


def test_hashes_are_keyed_for_each_journal_and_left_out_of_exports(desk, tmp_path):
    run = priced(desk, {"tea": 2}).run("use price tea")
    [first] = hashes_in(desk.journal)
    assert run.steps[2].inputs == ["code:price", "value:prices@priced"]
    exported = run.session.export("run.jsonl")
    assert first not in exported.read_text()
    assert desk.journal.load(exported) == run.session

    desk.journal = Journal(tmp_path / "other.duckdb")
    priced(desk, {"tea": 2}).run("use price tea")
    assert hashes_in(desk.journal) not in ([first], [], [None])


def test_imported_run_counts_as_unchanged(desk, tmp_path):
    exported = (
        priced(desk, {"tea": 2}).run("use price tea", request_id="r").session.export("a.jsonl")
    )
    assert priced(desk, {"tea": 3}).run("use price tea", request_id="r").stale
    desk.journal = Journal(tmp_path / "other.duckdb")
    desk.journal.load(exported)
    run = priced(desk, {"tea": 3}).run("use price tea", request_id="r")
    assert (run.reused, run.stale) == (True, False)


def test_calls_that_read_the_same_store_it_once(desk):
    priced(desk, {"tea": 2}).run("\n".join(["use price tea"] * 5))
    assert len(hashes_in(desk.journal)) == 1


def test_redone_run_keeps_the_guarantees_and_can_be_exported(desk, tmp_path):
    prices = {"tea": 2}
    agent = priced(desk, prices)
    agent.map(["use price tea"]).wait()
    prices["jam"] = 3
    [run] = agent.map(["use price tea"], on_change="rerun").wait().runs

    assert (run.output, len(desk.requests), run.usage.tokens) == ("tea costs 2", 2, 0)
    ledger = engine_of(run).cache
    assert audit(engine_of(run).loop.read(lambda: ledger.history(run.__ref__.session))) == []
    assert desk.journal.sql(f"SELECT status FROM runs WHERE session = '{run.session.name}'") == [
        ("done",)
    ]
    loaded = Journal(tmp_path / "other.duckdb").load(run.session.export("redone.jsonl"))
    assert loaded.runs[0].output == "tea costs 2"


def test_parallel_tasks_and_waits_are_reused_when_one_task_is_redone(journal):
    settings, effects = {"rate": 1}, []

    @task(replay="safe")
    def rate() -> bool:
        return settings["rate"] > 0

    @task
    def mail(number: int) -> int:
        effects.append(number)
        return number

    @workflow(journal=journal)
    def campaign(size: int) -> int:
        rate()
        return sum(each.result() for each in [mail.start(number) for number in range(size)])

    campaign.map([5]).wait()
    settings["rate"] = 2
    [run] = campaign.map([5], on_change="rerun").wait().runs
    assert (run.output, sorted(effects), run.reused) == (10, [0, 1, 2, 3, 4], False)


def test_depends_on_that_raises_stops_the_call_and_says_so(desk):
    run = priced(desk, {"tea": 2}, depends_on=lambda: 1 / 0).run("use price tea")
    assert "depends_on raised ZeroDivisionError" in run.steps[2].error


def test_bad_options_are_refused():
    with pytest.raises(InvalidInput, match="depends_on is a function"):
        tool(len, name="size", depends_on="version 3")
    with pytest.raises(InvalidInput, match='"rerun" or "keep"'):
        Agent("a", model="m", on_change="ignore")


def test_recorded_changes_lead_one_way():
    changes = [Change(name="n", before=a, after=b) for a, b in ("bc", "ab", "xy")]
    graph = ChangeGraph()
    graph.add(changes)
    assert (graph.leading_to("n", "c"), graph.leading_to("other", "c")) == ({*"abc"}, {"c"})
    assert [change.after for change in follow("a", changes)] == ["b", "c"]


def test_approval_outlasts_the_changes_of_calls_that_are_still_in_flight(desk):
    agent, holds = desk.agent(), [desk.hold(f"look {item}") for item in "ab"]
    waiting = agent.run("use pay c")
    for count, item in enumerate("ab", 1):
        agent.start(f"use look {item}")
        until(lambda count=count: len(desk.effects) == count)
    waiting.session.approve(waiting.pending[0])
    assert waiting.wait(10).output == "did pay c"
    [hold.set() for hold in holds]
