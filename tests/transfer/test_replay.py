"""Today's agent against a recorded session."""

import json
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest
from pydantic import BaseModel, field_validator

from durable_agent import Agent, Block, Context, InvalidInput, RunFailed, hook, service, tool
from durable_agent.testing import ScriptedModel, replay
from support.engines import engine_of
from support.eventful import Case, Named, Stock
from support.waiting import until


def where(report):
    found = report.first_difference
    assert found and not report.ok and not report
    return found.step, found.what


def test_unchanged_agent_passes_with_no_call_and_no_write(shop):
    session = shop.talk()
    kinds = {(step.kind, step.status) for step in session.steps}
    assert {"steer", "summary", "reset"} <= {kind for kind, _ in kinds}
    assert {"denied", "interrupted", "cancelled", "failed"} <= {status for _, status in kinds}
    before = [*shop.calls], shop.journal.sql("SELECT count(*) FROM events")
    report = replay(session, shop.agent())
    assert (report.ok, report.first_difference, report.diff, report.notes) == (True, None, "", [])
    assert report.steps == len(session.steps) - 1  # the reset belongs to no run
    assert replay(session.export("talk.jsonl"), shop.agent("renamed")).steps == report.steps
    assert (shop.calls, shop.journal.sql("SELECT count(*) FROM events")) == before


def test_each_kind_of_change_is_named_at_its_first_step(shop):
    session = shop.talk()

    def retyped(item: str, colour: int = 0) -> str:
        """Look an item up."""

    def swapped(old, function=None, **options):
        new = tool(function or old.function, name=old.spec.name, **options)
        return {"tools": [new if t is old else t for t in (shop.look, shop.pay, shop.hang)]}

    for change, expected in [
        ({"instructions": "Be long."}, (2, "the instructions")),
        (swapped(shop.look, retyped, replay="safe"), (2, "the schema of the tool look")),
        ({"tools": [shop.look]}, (2, "the list of tools")),
        ({"model": Named("first", [], temperature=1)}, (2, "the model")),
        ({"output_type": int}, (2, "the output type")),
        (swapped(shop.look), (3, "its gate")),
        (swapped(shop.pay, needs_approval=lambda given: given["item"] != "c"), (6, "its gate")),
        ({"max_turns": 2}, (8, "what the agent does next")),
        ({"token_budget": 1}, (4, "what the agent does next")),
    ]:
        assert where(replay(session, shop.agent(**change))) == expected


def test_report_shows_a_diff_in_which_text_stays_text(shop):
    session = shop.agent(instructions="One.\nTwo.").run("Hi", session="talk").session
    report = replay(session, shop.agent(instructions="One.\n<b>Three</b>\x1b"))
    assert repr(report).startswith("Replay: Step 2 of 'talk' (model first) differs in the instr")
    assert " One.\n-Two.\n+<b>Three</b>\\x1b" in repr(report)
    assert "+&lt;b&gt;Three" in report._repr_html_() and "-Two." in report.diff


def test_real_client_is_never_called(server, journal):
    session = Agent("plain", model="test-model", journal=journal).run("Hi").session
    assert replay(session, Agent("plain", model="test-model")) and server.count == 1
    assert replay(session, Agent("plain", model=ScriptedModel([])))
    assert where(replay(session, Agent("plain", model="other"))) == (2, "the model")


def test_validators_run_on_recorded_answers(shop):
    def judge(least):
        class Mark(BaseModel):
            stars: int

            @field_validator("stars")
            def enough(cls, stars):
                assert stars >= least
                return stars

        model = ScriptedModel(['{"stars": 1}', '{"stars": 3}'])
        return shop.agent(model=model, output_type=Mark)

    session = judge(2).run("Mark it.").session
    assert replay(session, judge(2))
    assert "+answers" in replay(session, judge(1)).diff
    assert "+tells the model" in replay(session, judge(4)).diff


def test_unfinished_and_failed_runs_replay_as_far_as_they_got(shop):
    assert replay(shop.agent().run("use pay a").session, shop.agent()).steps == 3
    limited = shop.agent(max_turns=1).run("use look a").session
    assert replay(limited, shop.agent(max_turns=1))
    assert where(replay(limited, shop.agent())) == (3, "its limits")

    down = shop.agent(model=Named("typo", [], down=True))
    with pytest.raises(RunFailed):
        down.run("Hi", session="failed")
    assert replay(failed := shop.journal.session("failed"), down)
    down.model = Named("first", [])
    assert replay(failed.resume().session, down)


def test_run_that_was_killed_and_recovered_replays(desk):
    holds = [desk.hold("look a"), desk.hold("send b")]
    desk.agent().start("use look a use send b\nuse send b", session="killed")
    until(lambda: len(desk.effects) == 2)
    engine_of(desk.journal).abandon()
    for hold in holds:
        hold.set()
    agent = desk.agent()
    run = desk.journal.session("killed").resume()
    assert [(s.status, s.attempts) for s in run.steps[2:4]] == [("done", 2), ("interrupted", 1)]
    run.session.approve(run.pending[0])
    report = replay(run.wait().session, agent, tools="live")
    assert (report.ok, report.steps, desk.effects.count("send b")) == (True, 7, 2)


def test_background_summaries_replay_and_a_new_window_shows(shop):
    agent = shop.agent(context_window=600, tools=[shop.look])
    prompt = "\n".join(f"use look {n}{'x' * 30}" for n in range(3))
    for _ in range(4):
        session = agent.run(prompt, session="long").session
    summary = next(step for step in session.steps if step.kind == "summary")
    assert replay(session, agent)
    report = replay(session, shop.agent(tools=[shop.look]))
    assert where(report)[0] == summary.number and "-summarises" in report.diff
    assert "+summarises" in replay(session, shop.agent(context_window=300, tools=[shop.look])).diff


def test_forks_replay_and_one_with_another_agent_is_held_to_that(shop):
    assert replay(shop.forked(), shop.agent())
    session, terse = shop.agent().run("use look a").session, shop.agent(instructions="Terse.")
    fork = session.fork(3, agent=terse).resume().session
    assert replay(fork, terse)
    assert where(replay(fork, shop.agent())) == (4, "the instructions")
    assert replay(session.steps[1].rerun().session, shop.agent())


def test_difference_in_a_subagent_names_its_session_and_comes_in_its_turn(shop):
    session, boss = shop.delegated(), shop.boss()
    assert replay(session, boss).steps == 8
    shop.helper.instructions = "Hinder."
    report = replay(session, shop.boss(max_turns=1))
    assert (report.first_difference.session, *where(report)) == (
        "delegated/3-helper",
        2,
        "the instructions",
    )


def test_agent_that_a_tool_runs_is_replayed_and_never_asked(shop):
    helper = shop.helper

    @tool(replay="safe")
    def ask(item: str) -> str:
        return helper.run(item).output

    @tool(replay="safe", name="look", retries=0)
    def asks_now(item: str) -> str:
        """Look an item up."""
        return helper.run(item).output

    session = shop.agent(tools=[ask]).run("use ask a").session
    plain = shop.agent(tools=[shop.look]).run("use look a").session
    shop.calls.clear()
    report = replay(session, shop.agent(tools=[ask]), tools="live")
    assert (report.ok, report.steps) == (True, 6) and "runs of its own" in report.notes[0]
    assert "starts no run" in replay(plain, shop.agent(tools=[asks_now]), tools="live").diff
    helper.instructions = "Hinder."
    assert where(replay(session, shop.agent(tools=[ask]))) == (2, "the instructions")
    assert shop.calls == []


def test_live_runs_the_safe_tools_and_no_others(shop):
    session = shop.talk()
    shop.calls.clear()
    assert replay(session, shop.agent(), tools="live")
    assert shop.calls == ["look a", "look h", "look j"]

    @tool(replay="safe")
    def look(item: str) -> str:
        """Look an item up."""
        return "gone" if item == "h" else f"did look {item}"

    changed = shop.agent(tools=[look, shop.pay, shop.hang])
    assert replay(session, changed)
    report = replay(session, changed, tools="live")
    assert where(report)[1] == "the result" and "-did look h\n+gone" in report.diff


def test_live_leaves_out_a_gated_call_and_one_that_was_unsafe(shop):
    def tools(replay):
        def act(item: str):
            return shop.act(item)

        gated = tool(act, name="charge", replay="safe", needs_approval=True)
        return shop.agent(tools=[gated, tool(act, replay=replay, needs_approval=False)])

    run = tools("never").run("use act a\nuse charge b")
    run.session.approve(run.pending[0])
    run.wait()
    shop.calls.clear()
    report = replay(run.session, tools("safe"), tools="live")
    assert (report.ok, len(report.notes), shop.calls) == (True, 2, [])


def test_live_tools_get_the_documents_as_they_were_and_change_none(shop):
    def noting(mark):
        @tool(replay="safe")
        def note(item: str, case: Case, context: Context) -> int:
            case.paid.append(mark)
            return len(case.paid) + context.read(Stock).left

        return shop.agent(tools=[note])

    for left in (100, 200):
        with shop.journal.edit(Stock) as stock:
            stock.left = left
        session = noting("x").run("use note a\nuse note b", session="notes").session
    assert replay(session, noting("x"), tools="live")
    assert where(replay(session, noting("y"), tools="live")) == (3, "the document Case")
    assert session.document(Case).paid == ["x"] * 4


def test_live_async_tool_gets_its_service_which_is_then_stopped(shop):
    class Till: ...

    @service(scope="journal")
    def till() -> Iterator[Till]:
        shop.act("open")
        yield Till()
        shop.act("close")

    @tool(replay="safe")
    async def count(item: str, till: Till) -> str:
        return shop.act(type(till).__name__)

    session = shop.agent(tools=[count]).run("use count a").session
    shop.calls.clear()
    assert replay(session, shop.agent(tools=[count])) and shop.calls == []
    assert replay(session, shop.agent(tools=[count]), tools="live")
    assert shop.calls == ["open", "Till", "close"]


def test_live_tool_is_retried_and_one_that_hangs_times_out(shop):
    session, release = shop.agent(tools=[shop.look]).run("use look a").session, threading.Event()

    def look(item: str, context: Context) -> str:
        """Look an item up."""
        if context.attempt == 1:
            release.wait()
        return "did look a"

    for retries in (1, 0):
        agent = shop.agent(tools=[tool(look, replay="safe", timeout=0.2, retries=retries)])
        report = replay(session, agent, tools="live")
        assert report.ok if retries else "timed out" in report.diff
    release.set()


def test_failover_replays_while_the_model_that_answered_is_listed(shop):
    session = shop.hooked()
    shop.calls.clear()
    report = replay(session, shop.guarded())
    assert report.ok and shop.calls == [] and 'hooks="live"' in report.notes[0]
    models = [Named("first", []), Named("third", [])]
    assert where(replay(session, shop.guarded(model=models))) == (2, "the model")
    first = next(event.step for event in session.events() if event.type == "hook.decided")
    difference = where(replay(session, shop.guarded(hooks=[])))  # the two calls' hooks race
    assert difference == (first, "what the before_tool hooks decide")


POINTS = ["session_start", "run_start", "before_model", "after_model", "before_tool", "after_tool"]


def test_live_hooks_must_decide_alike_at_every_point_and_nobody_is_paged(shop):
    class Rewrites:
        def run_start(self, event):
            return f"{event.prompt} "

        def before_model(self, event):
            return [{"role": "system", "content": "Other."}, *event.messages[1:]]

        def after_tool(self, event):
            return event.output.upper()

        def run_end(self, event):
            return f"{event.output}!"

        def gate_open(self, event):
            shop.act("page")

    def refuse(event):
        raise Block("No.")

    hooks = [Rewrites(), shop.cap]
    run = shop.agent(hooks=hooks).run("use look silver\nuse pay a")
    until(lambda: "page" in shop.calls)
    run.session.approve(run.pending[0], {"item": "silver"})
    assert run.wait().output.endswith("DID PAY SILVER!")
    plain = shop.agent().run("use look a").session
    assert replay(run.session, shop.agent(hooks=hooks), hooks="live")
    assert shop.calls.count("page") == 1
    for point, step in zip([*POINTS, "run_end"], [1, 1, 2, 2, 3, 3, None], strict=True):
        for session, others in ((run.session, hooks), (plain, [])):
            agent = shop.agent(hooks=[*others, hook(point)(lambda event: refuse(event))])
            expected = step or len(session.steps), f"what the {point} hooks decide"
            assert where(replay(session, agent, hooks="live")) == expected


def test_prompt_that_a_hook_blocked_replays(shop):
    @hook("run_start")
    def refuse(event):
        raise Block("No.")

    session = shop.agent(hooks=[refuse]).run("Hi").session
    assert replay(session, shop.agent(hooks=[refuse]), hooks="live")
    assert where(replay(session, shop.agent())) == (1, "what the run_start hooks decide")


def test_list_of_messages_is_a_test_of_instructions_and_tools(shop):
    function = {"name": "look", "arguments": '{"item": "a"}'}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Where?"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "did look a"},
        {"role": "assistant", "content": "Here."},
    ]
    Path("chat.json").write_text(json.dumps(messages))
    assert replay("chat.json", shop.agent(), tools="live") and shop.calls == ["look a"]
    assert where(replay("chat.json", shop.agent(instructions="No."))) == (2, "the instructions")
    assert where(replay("chat.json", shop.agent(tools=[shop.pay]))) == (3, "the tool")


def test_wrong_arguments_are_refused(shop):
    run, agent = shop.agent().run("Hi"), shop.agent()
    for arguments, options, words in [
        ((run, agent), {}, "run.session"),
        ((run.session, "support"), {}, "takes an Agent"),
        ((run.session, agent), {"tools": True}, '"recorded" or "live"'),
        ((run.session, shop.fulfil), {}, "nothing to replay"),
        ((run.session.fork(2, agent=agent), agent), {}, "nothing to replay"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            replay(*arguments, **options)
