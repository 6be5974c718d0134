"""What the timeline's controls do to a session, and what it then shows. No browser is needed."""

import time
import typing

import pytest

from durable_agent import DurableAgentError, InvalidInput
from durable_agent._display import models
from durable_agent._ui.views.board import Board
from durable_agent._ui.views.picture import Panel
from durable_agent._ui.views.service import Service
from durable_agent._ui.views.still import as_plain_text
from durable_agent.testing import ScriptedModel, ToolCall
from support.waiting import until

pytestmark = pytest.mark.slow


class Screen:
    def __init__(self, handle):
        self.changes = []
        self.board = Board([Panel.of(handle.__ref__)], lambda: self.changes.append(1))

    @property
    def panel(self):
        return self.board.draw()["panels"][0]

    @property
    def rows(self):
        return self.board.draw()["rows"]

    @property
    def queued(self):
        return [(item["kind"], item["text"]) for item in self.panel.get("queued", ())]

    def press(self, kind, **fields):
        self.board.handle({"type": kind, "panel": self.panel["id"], **fields})

    def approve_all(self, rows):
        self.press("approve_all", steps=[{"panel": r["panel"], "step": r["id"]} for r in rows])


def test_what_is_sent_to_a_busy_run_is_queued_and_can_be_withdrawn(desk):
    run = desk.agent().run("use pay a", session="chat")
    screen = Screen(run)
    assert screen.panel["accepts"] == ["steer", "follow_up"]
    for kind, text in [("steer", "no"), ("steer", "be brief"), ("follow_up", "never mind")]:
        screen.press(kind, text=text)
    screen.press("follow_up", text="and then?")
    for item in screen.panel["queued"][::2]:
        screen.press("withdraw", id=item["id"])
    assert screen.queued == [("steer", "be brief"), ("prompt", "and then?")]
    assert "Queued steer: be brief" in as_plain_text(screen.board.draw())
    heard = screen.panel["queued"][0]["id"]

    screen.press("approve", step=run.pending[0].id, arguments=None)
    run.session.runs[-1].wait(30)
    answers = [each["answer"]["text"] for each in screen.panel["runs"]]
    assert answers == ["heard be brief", "heard and then?"]
    assert [row["kind"] for row in screen.rows][2:4] == ["tool", "steer"]
    assert (screen.queued, screen.panel["accepts"]) == ([], ["follow_up"])
    with pytest.raises(InvalidInput, match="taken up already"):
        screen.press("withdraw", id=heard)


def test_follow_up_stays_with_its_cell_and_only_the_last_cell_listens(desk):
    agent = desk.agent()
    first = agent.run("one", session="chat")
    Screen(first).press("follow_up", text="two")
    last = agent.run("three", session="chat")
    assert [run["prompt"] for run in Screen(first).panel["runs"]] == ["one", "two"]
    assert "accepts" not in Screen(first).panel
    assert [row["number"] for row in Screen(last).rows] == [5, 6]

    screen = Screen(last)
    with pytest.raises(InvalidInput):
        screen.press("follow_up", text="")
    last.session.archive()
    successor = agent.run("anew", session="chat").session
    assert "accepts" not in screen.panel
    with pytest.raises(InvalidInput, match="archived"):
        screen.press("follow_up", text="late")
    assert len(successor.runs) == 1


def test_approve_all_covers_only_what_was_on_screen_and_no_repeat(desk):
    run = desk.agent().run("use pay a use pay b use pay c")
    screen = Screen(run)
    screen.approve_all(screen.rows[2:4])
    until(lambda: sorted(desk.effects) == ["pay a", "pay b"])
    assert [step.number for step in run.pending] == [5]

    fork = run.session.fork(2).resume()
    screen = Screen(fork)
    assert [row["gate"]["routine"] for row in screen.rows[2:]] == [False] * 3
    screen.approve_all(screen.rows[2:])
    assert len(fork.pending) == 3


def test_allowed_tool_is_listed_noted_and_revoked(desk):
    agent = desk.agent(approval_timeout=3600)
    run = agent.run("use pay a\nuse pay b", session="chat")
    screen = Screen(run.session)
    assert screen.rows[2]["gate"]["deadline"] == pytest.approx(time.time() + 3600, abs=60)
    screen.press("allow", step=run.pending[0].id)
    run.wait(30)
    assert (screen.panel["allowed"], screen.rows[4]["notes"]) == (["pay"], ["always allowed"])
    screen.press("revoke", tool="pay")
    assert "allowed" not in screen.panel
    assert agent.run("use pay c", session="chat").status == "waiting"


@pytest.fixture
def boss(desk):
    script = [ToolCall("clerk", {"prompt": "use pay a use pay b\nuse pay c"}), "All paid."]
    return desk.agent(desk.agent(name="clerk").as_tool(), model=ScriptedModel(script))


def test_subagents_gates_are_decided_on_the_parents_timeline(desk, boss):
    run = boss.run("Pay.", session="office")
    screen = Screen(run)
    row, [drawn] = screen.rows[2], screen.panel["runs"]
    assert (row["status"], row["breaks"], drawn["actions"]) == ("running", [], ["cancel"])
    assert drawn["usage"]["input_tokens"] == run.usage.input_tokens
    first, second = row["child"]["gates"]
    assert first["gate"]["code"] in as_plain_text(screen.board.draw())

    screen.changes.clear()
    screen.press("deny", step=first["id"], reason="")
    until(lambda: screen.changes, what="news of the child")
    screen.press("allow", step=second["id"])
    run.wait(30)
    assert (desk.effects, run.session.allowed) == (["pay b", "pay c"], ["pay"])
    assert screen.rows[2]["notes"] == ["subagent office/3-clerk"]


def test_subagent_is_listed_under_its_owner_and_its_gates_once(desk, boss):
    run = boss.run("Pay.", session="office")
    service = Service(lambda: [desk.journal.path])
    overview = service.call("overview", {})
    parent, child = overview["rows"]
    assert (child["under"], overview["waiting"]) == (parent["key"], 1)
    assert child["origin"] == "child of office at step 3"
    assert [row["session"] for row in service.call("inbox", {})["rows"]] == [child["name"]] * 2
    assert "accepts" not in Screen(desk.journal.session(child["name"])).panel
    bar = service.call("waterfall", {"session": parent["key"], "start": 2, "count": 1})["rows"][0]
    assert [span["kind"] for span in bar["spans"]] == ["running"]

    run.cancel()
    desk.journal.session(child["name"]).archive()
    desk.journal.purge()
    assert Screen(run).rows[2]["notes"] == ["its subagent's session has been purged"]


@pytest.mark.parametrize("model", typing.get_args(models.Command))
def test_board_knows_every_command_that_the_view_can_send(desk, model):
    hints = typing.get_type_hints(model)
    for kind in typing.get_args(hints["type"]):
        screen = Screen(desk.agent().run("hello", session=kind))
        examples = {"steps": [], "values": {}, "run": screen.panel["runs"][0]["id"]}
        fields = {name: examples.get(name, "x") for name in hints.keys() - {"type", "panel"}}
        try:
            screen.press(kind, **fields)
        except DurableAgentError as error:
            assert "does not know" not in str(error)


@pytest.mark.parametrize("action", ["resume", "again"])
def test_command_for_a_run_that_the_session_lacks_says_so(desk, action):
    with pytest.raises(DurableAgentError, match="not in this session"):
        Screen(desk.agent().run("one")).press(action, run="0" * 16)
