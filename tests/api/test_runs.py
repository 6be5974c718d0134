"""What can be asked of an agent, a run and a session."""

import asyncio
from datetime import UTC, datetime

import pytest

from durable_agent import Agent, InvalidInput, NotFinished, NotFound, RunFailed
from durable_agent.testing import ScriptedModel, ToolCall
from support.waiting import until

pytestmark = pytest.mark.quick


@pytest.fixture
def commits(runtime):
    made = []
    runtime.append = lambda append, log, rows: (made.append(rows), append(rows))
    return made


def test_run_shows_its_steps_usage_and_conversation(desk):
    began = datetime.now(UTC)
    run = desk.agent(instructions="Be brief.").run("use look a")
    assert (run.status, run.reason, run.output) == ("done", None, "did look a")
    assert [(s.number, s.kind, s.name, s.status, s.attempts) for s in run.steps] == [
        (1, "prompt", "prompt", "done", 0),
        (2, "model", "scripted", "done", 1),
        (3, "tool", "look", "done", 1),
        (4, "model", "scripted", "done", 1),
    ]
    call = run.steps[2]
    assert (call.input, call.output, call.error) == ({"item": "a"}, "did look a", None)
    assert began <= call.started_at <= call.ended_at <= datetime.now(UTC)
    assert call.session == run.session
    assert run.usage == run.session.usage
    assert run.usage.input_tokens > 0 < run.usage.output_tokens
    assert [m["role"] for m in run.session.messages] == ["user", "assistant", "tool", "assistant"]
    assert desk.requests[0][0] == {"role": "system", "content": "Be brief."}


def test_reprs_say_where_things_stand(desk):
    agent = desk.agent()
    run = agent.run("use pay a")
    code = run.pending[0].code
    assert repr(run.pending) == f'[<Step 3 pay(item="a"): waiting, code {code}>]'
    assert repr(run.session) == "<Session 'support-1': waiting, 1 run, 3 steps>"
    assert f"waits for approval (code {code})" in repr(run)
    assert "tools=[look, pay, send]" in repr(agent)
    assert "test.duckdb" in repr(desk.journal)


def test_runs_share_a_conversation_only_if_they_name_one(desk):
    agent = desk.agent()
    agent.run("one")
    agent.run("two")
    first = agent.run("three", session="talk")
    agent.run("four", session=first.session)
    assert [len(messages) for messages in desk.requests] == [1, 1, 1, 3]
    assert [s.name for s in desk.journal.sessions] == ["support-1", "support-2", "talk"]
    assert [step.number for step in first.session.runs[1].steps] == [3, 4]


def test_prompt_to_a_waiting_conversation_is_queued(desk):
    agent = desk.agent()
    first = agent.run("use pay a", session="talk")
    second = agent.run("next", session="talk")
    assert (second.status, second.steps) == ("queued", [])
    first.session.approve(first.pending[0])
    assert second.wait().output == "heard next"
    assert first.status == "done"


def test_wait_goes_through_gates_and_times_out(desk):
    run = desk.agent().run("use pay a")
    with pytest.raises(NotFinished, match="waits for approval"):
        _ = run.output
    with pytest.raises(TimeoutError, match="still waiting"):
        run.wait(0.05)
    run.session.approve(run.pending[0])
    assert run.wait(30) is run


def test_runs_can_be_awaited_and_run_from_inside_an_event_loop(desk):
    agent = desk.agent()

    async def main():
        both = await asyncio.gather(agent.start("one"), agent.start("two"))
        return [run.output for run in (*both, agent.run("three"))]

    assert asyncio.run(main()) == ["heard one", "heard two", "heard three"]


def test_pause_lets_the_call_in_flight_finish_and_starts_no_other(desk):
    slow = desk.hold("send a")
    run = desk.agent().start("use send a")
    until(lambda: desk.effects)
    run.pause()
    slow.set()
    until(lambda: run.steps[2].status == "done")
    assert (run.status, len(desk.requests)) == ("paused", 1)
    assert run.resume().output == "did send a"
    assert desk.effects == ["send a"]


def test_cancel_ends_a_run_whose_calls_hang_and_the_conversation_goes_on(desk):
    hung = desk.hold("send a")
    desk.hold("look b")
    agent = desk.agent()
    run = agent.run("use send a use look b use pay c", session="talk")
    until(lambda: len(desk.effects) == 2)
    run.cancel()
    assert run.wait().status == "cancelled"
    assert [step.status for step in run.steps[2:]] == ["interrupted", "cancelled", "cancelled"]

    hung.set()
    until(lambda: desk.journal.sql("FROM events WHERE type = 'step.outlived'"))
    assert agent.run("next", session="talk").output == "heard next"
    assert "may have run" in desk.requests[-1][2]["content"]
    assert run.steps[2].status == "interrupted"


def test_silent_call_is_flagged(desk, runtime):
    runtime.limits.silence = 0.05
    desk.hold("look a")
    run = desk.agent().start("use look a")
    until(lambda: "Step 3 has been silent" in (run.reason or ""))
    assert run.status == "running"


def test_run_pauses_at_max_turns_and_goes_on_if_resumed_or_given_more(desk):
    agent = desk.agent(max_turns=2)
    run = agent.run("\n".join(f"use look {n}" for n in range(5)))
    assert (run.status, len(desk.requests)) == ("paused", 2)
    assert (run.resume().status, len(desk.requests)) == ("paused", 4)
    agent.max_turns = 10
    assert run.wait().status == "done"
    assert len(desk.effects) == 5


def test_failed_run_can_be_resumed_without_repeating_its_calls(desk):
    script = [ToolCall("send", {"item": "a"})]
    agent = desk.agent(model=ScriptedModel(script))
    with pytest.raises(RunFailed, match="needs reply 2"):
        agent.run("go", session="talk")
    agent.model = ScriptedModel([*script, "Sent."])
    assert desk.journal.session("talk").resume().output == "Sent."
    assert desk.effects == ["send a"]


def test_journal_resumes_every_paused_run_but_no_untouched_fork(desk):
    agent = desk.agent()
    runs = [agent.run(f"use pay {n}") for n in range(2)]
    for run in runs:
        run.pause()
        run.session.approve(run.pending[0])
    fork = runs[0].session.fork(1)
    assert desk.journal.resume() == runs
    assert [run.status for run in (*runs, *fork.runs)] == ["done", "done", "paused"]


def test_archive_hides_a_session_and_frees_its_name(desk):
    agent = desk.agent()
    old = agent.run("use pay a", session="talk")
    old.session.archive()
    assert desk.journal.sessions == desk.journal.sql("FROM steps") == []
    with pytest.raises(InvalidInput, match="archived"):
        old.session.approve(old.pending[0])
    assert len(agent.run("hello", session="talk").session.steps) == 2


def test_turn_takes_two_commits(desk, commits):
    agent = desk.agent()
    agent.run("\n".join(f"use look {n}" for n in range(10)))
    few = len(commits)
    agent.run("\n".join(f"use look {n}" for n in range(30)))
    assert (len(commits) - few) - few == 2 * 20


def test_many_sessions_run_at_once_and_share_commits(desk, commits):
    agent, together = desk.agent(), desk.hold("look start")
    runs = [agent.start(f"use look start\nuse send {n}\nuse look end") for n in range(50)]
    until(lambda: len(desk.effects) == 50)
    commits.clear()
    together.set()
    assert [run.wait().output.split(" | ")[1] for run in runs] == [
        f"did send {n}" for n in range(50)
    ]
    assert len(commits) < 50 * 6 / 2


@pytest.mark.parametrize("name", ["a'; DROP TABLE events; --", "../x", "<b>ü</b> \u202e"])
def test_odd_session_name_is_just_a_name(desk, name):
    run = desk.agent().run("hi", session=name)
    assert desk.journal.session(name) == run.session
    assert desk.journal.sql("SELECT count(*) FROM steps WHERE session = ?", [name]) == [(2,)]


@pytest.mark.parametrize("prompt", ["", " \n", None, 7])
def test_empty_prompt_is_refused_and_no_file_is_made(prompt, tmp_path):
    with pytest.raises(InvalidInput, match=r"The prompt .* Nothing was written"):
        Agent("a", model=ScriptedModel(["x"])).run(prompt)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": ""}, "name must be text"),
        ({"model": None}, "model is a model's name"),
        ({"instructions": ["x"]}, "instructions is text"),
        ({"max_turns": 0}, "max_turns is a whole number"),
        ({"tools": "look"}, "tools is a list"),
        ({"journal": 3}, "path of a file"),
        ({"journal": ":memory:"}, "a file on this machine"),
    ],
)
def test_bad_setting_is_named(options, message):
    with pytest.raises(InvalidInput, match=message):
        Agent(**({"name": "a", "model": "m"} | options))


def test_unknown_session_or_step_is_refused_with_the_known_ones(desk):
    session = desk.agent().run("hi", session="talk").session
    before = desk.journal.sql("FROM events")
    with pytest.raises(NotFound, match=r"no session named 'tlak'.*'talk'"):
        desk.journal.session("tlak")
    for number in (0, -1, 3):
        with pytest.raises(NotFound, match="Its steps are 1 to 2"):
            session.fork(number)
    assert desk.journal.sql("FROM events") == before


def test_raising_the_limit_does_not_revive_an_archived_session(desk):
    agent = desk.agent(max_turns=1)
    run = agent.run("use look a\nuse send b")
    run.session.archive()
    agent.max_turns = 10
    agent.run("hello")
    assert (run.status, desk.effects) == ("paused", ["look a"])


def test_resume_reports_the_failure_that_a_queued_prompt_waits_behind(desk):
    agent = desk.agent(model=ScriptedModel([ToolCall("pay", {"item": "a"})]))
    first, _ = agent.run("one", session="talk"), agent.start("two", session="talk")
    assert first.session.resume() == first
    first.session.approve(first.pending[0])
    with pytest.raises(RunFailed):
        first.session.resume()
    assert desk.journal.resume() == [first]
