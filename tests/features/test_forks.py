import pytest

from durable_agent import InvalidInput, Journal
from durable_agent.testing import ScriptedModel, ToolCall

pytestmark = pytest.mark.quick


def statuses(session):
    return [step.status for step in session.steps]


def test_fork_starts_paused_goes_on_from_its_step_and_leaves_its_parent_alone(desk):
    parent = desk.agent().run("use look a\nuse look b").session
    query = "FROM events WHERE session = 'support-1'"
    before = desk.journal.sql(query)

    fork = parent.fork(parent.steps[2])
    assert (fork.name, fork.parent, fork.steps) == ("support-1-fork-1", parent, parent.steps[:3])
    assert (fork.runs[0].status, fork.usage.input_tokens) == ("paused", 0)
    assert fork.resume().output == "did look a | did look b"
    assert desk.effects == ["look a", "look b", "look b"]
    assert 0 < fork.usage.input_tokens < parent.usage.input_tokens
    assert fork.steps[4].id != parent.steps[4].id
    assert desk.journal.sql(query) == before


@pytest.mark.parametrize(
    ("at", "output", "answer"),
    [
        (1, "use look z", "did look z"),
        (2, ToolCall("look", {"item": "y"}), "did look y"),
        (2, {"text": "", "calls": [{"name": "look", "arguments": {"item": "w"}}]}, "did look w"),
        (2, "No need.", "No need."),
        (3, {"late": False}, '{"late":false}'),
        (3, None, "null"),
        (4, "Another answer.", "Another answer."),
    ],
)
def test_output_replaces_the_result_of_any_kind_of_step(desk, at, output, answer):
    run = desk.agent().run("use look a")
    assert run.session.fork(at, output=output).resume().output == answer
    assert run.output == "did look a"


def test_fork_at_the_answer_is_done_and_takes_a_new_prompt(desk):
    agent = desk.agent()
    agent.run("one", session="talk")
    fork = agent.run("two", session="talk").session.fork(2, name="other")
    assert [run.status for run in fork.runs] == ["done"]
    agent.run("deux", session=fork)
    assert [m["content"] for m in desk.requests[-1]] == ["one", "heard one", "deux"]


def test_new_prompt_takes_a_fork_in_another_direction_between_a_call_and_its_result(desk):
    agent = desk.agent(model="test-model")  # the server refuses a call that has no result
    fork = agent.run("use look a").session.fork(2)
    assert agent.run("never mind", session=fork).output == "heard never mind"
    assert desk.effects == ["look a"]


def test_agent_swaps_the_model_for_the_fork_alone(desk):
    run = desk.agent().run("use pay a")
    other = desk.agent(name="terse", model=ScriptedModel(["No."]))
    assert run.session.fork(1, agent=other).resume().output == "No."
    run.session.approve(run.pending[0])
    assert run.wait().output == "did pay a"


def test_open_calls_are_planned_afresh_with_no_approval_and_no_queued_prompt(desk):
    agent = desk.agent()
    run = agent.run("use pay a", session="talk")
    agent.start("queued", session="talk")
    run.pause()
    run.session.approve(run.pending[0], {"item": "edited"})

    fork = run.session.fork(3)
    assert (statuses(fork), len(fork.runs)) == (["done", "done", "planned"], 1)
    assert [step.input for step in fork.resume().pending] == [{"item": "a"}]
    assert desk.effects == []


def test_fork_at_one_of_two_calls_does_not_see_the_one_that_ended_later(desk):
    run = desk.agent().run("use pay a use look b")
    run.session.approve(run.pending[0])
    run.wait()
    assert statuses(run.session.fork(4))[2:] == ["planned", "done"]
    assert statuses(run.session.fork(3))[2:] == ["done", "done"]


def test_forks_of_forks_are_pointers_and_read_the_same_after_reopening(desk):
    session = desk.agent().run("use look " + "x" * 3000).session
    for depth in range(20):
        session = session.fork(3 if depth < 10 else 2, name=f"f{depth}")
    size = "SELECT max(length(concat(data, value))), count(*) FROM events WHERE session = 'f19'"
    [(longest, events)] = desk.journal.sql(size)
    assert longest * events < 1000
    expected = session.messages
    desk.journal.close()
    copy = desk.journal.path.rename(desk.journal.path.with_name("copy.duckdb"))
    assert Journal(copy).session("f19").messages == expected


def test_taken_name_and_bad_arguments_are_refused(desk):
    session = desk.agent().run("hi", session="talk").session
    session.fork(1, request_id="r")
    for options, message in [
        ({"name": "talk"}, "already a session named"),
        ({"agent": "support"}, "takes an Agent"),
        ({"output": ""}, "not empty"),
        ({"request_id": "r", "output": "other"}, "already names another fork"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            session.fork(1, **options)
    assert len(desk.journal.sessions) == 2
