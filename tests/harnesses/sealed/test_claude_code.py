"""What is special to Claude Code: its settings, its timers and the way that it streams."""

import json
import sys
import time

import pytest

from durable_agent import Agent, InvalidInput, NotFound, tool
from durable_agent.harnesses import ClaudeCode
from durable_agent.testing import ToolCall
from support import rigs
from support.waiting import until

rig = rigs.load("claude_code")


class Desk:
    def __init__(self, folder, journal):
        self.journal, self.replies = journal, []
        self.work, self.home = folder / "work", folder / "home"
        self.work.mkdir()
        (self.home / ".claude").mkdir(parents=True)

    def reply(self, messages):
        return self.replies.pop(0) if self.replies else "Done."

    def configure(self, **settings):
        (self.home / ".claude" / "settings.json").write_text(json.dumps(settings))

    def agent(self, env=None, model=None, **options):
        env = rig.prepare(self.server.url, self.home)["env"] | (env or {})
        harness = ClaudeCode(self.work, env=env, model=model)
        return Agent("coder", harness=harness, journal=self.journal, **options)

    @property
    def sent(self):
        return json.dumps(self.server.bodies[-1])


@pytest.fixture
def desk(tmp_path, journal):
    made = Desk(tmp_path, journal)
    with rig.serve(made.reply) as made.server:
        yield made


def settled(run):
    until(
        lambda: run.pending or run.status in ("done", "failed", "paused"), what="a gate or an end"
    )
    return run


def gate(run):
    assert settled(run).pending, (run, run.reason)
    return run.pending[0]


def calls(run):
    return [(step.name, step.status) for step in run.steps if step.kind == "tool"]


def test_settings_apply_but_do_not_open_the_gate(desk):
    rules = {"defaultMode": "bypassPermissions", "allow": ["Bash"], "ask": ["Write"]}
    desk.configure(permissions=rules | {"deny": ["Bash(rm *)"]}, disableAllHooks=True)
    (desk.home / ".claude" / "CLAUDE.md").write_text("The gnome is called Ned.")
    desk.replies = [rig.command("touch lit"), rig.write("note", "x"), rig.command("rm note")]
    run = desk.agent(instructions="Mind the wasps.").start("Go.", session="shed")
    run.session.deny(gate(run), "No.")
    run.session.approve(gate(run))
    run.session.approve(gate(run))
    assert run.wait(60).output == "Done."
    assert calls(run) == [("Bash", "denied"), ("Write", "done"), ("Bash", "failed")]
    assert [path.name for path in desk.work.iterdir()] == ["note"]
    offered = {each["name"] for each in desk.server.bodies[-1]["tools"]}
    assert not offered & {"Agent", "Task", "Workflow", "AskUserQuestion"}
    assert "Mind the wasps." in desk.sent

    desk.work = desk.work.rename(desk.work.with_name("moved"))
    assert desk.agent(instructions="Mind the bees.").run("/clear", session="shed").output == "Done."
    for words in ("Ned", "Mind the bees.", "touch lit", "/clear", str(desk.work)):
        assert words in desk.sent
    texts = [
        event.data["text"] for event in run.session.events() if event.type == "harness.mirrored"
    ]
    ids = [json.loads(line).get("uuid") for line in "".join(texts).splitlines()]
    assert all(ids.count(id) == 1 for id in ids if id)


def test_gate_of_a_notebook_tool_outlasts_the_timers_for_mcp(desk):
    @tool
    def weigh() -> str:
        """Weigh the spade."""
        return "7341 g"

    timers = ("MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT")
    desk.replies = [rig.notebook_tool("weigh", {})]
    run = desk.agent(dict.fromkeys(timers, "1000"), tools=[weigh]).start("Go.")
    step = gate(run)
    time.sleep(1.5)  # A slow approval, longer than the timers. Nothing shows when they are due.
    run.session.approve(step)
    assert run.wait(60).output == "Done."
    assert "7341 g" in desk.sent
    assert "mcp__notebook__weigh" in json.dumps(desk.server.bodies[0]["tools"])


def test_calls_that_run_side_by_side_each_get_their_turn(desk):
    (desk.work / "list").write_text("spade\n")
    read = rig.read(desk.work / "list")
    edit = ToolCall("Edit", {"file_path": "list", "old_string": "spade", "new_string": "rake"})
    desk.replies = [
        [rig.command("ls"), read, rig.command("cat list"), ToolCall("Nonesuch", {})],
        edit,
    ]
    run = desk.agent().start("Go.")
    for _ in range(2):
        until(lambda: run.status == "waiting", 20, "the run to need a person")
        run.session.approve(gate(run))
    step = gate(run)
    opened = [event for event in run.session.events() if event.type == "gate.opened"]
    assert opened[-1].data["preview"]["text"].endswith("-spade\n+rake\n")
    run.session.approve(step)
    assert run.wait(60).output == "Done."
    assert sorted(calls(run)) == [(name, "done") for name in ("Bash", "Bash", "Edit", "Read")]


def test_later_call_can_finish_while_an_earlier_one_is_held_up(desk):
    (desk.work / "list").write_text("spade\n")
    hold = {"type": "command", "command": "until [ -e go ]; do sleep 0.05; done"}
    desk.configure(hooks={"PreToolUse": [{"matcher": "Bash", "hooks": [hold]}]})
    desk.replies = [[rig.command("ls"), rig.read(desk.work / "list")]]
    run = desk.agent().start("Go.")
    run.session.approve(gate(run))
    until(lambda: ("Read", "done") in calls(run), 20, "the read")
    (desk.work / "go").touch()
    assert run.wait(60).output == "Done."


def test_program_that_does_not_start_fails_the_run_at_once(tmp_path, journal):
    harness = ClaudeCode(tmp_path, command="/bin/false")
    run = settled(Agent("coder", harness=harness, journal=journal).start("Go."))
    assert "did not start" in run.reason


def test_call_in_a_reply_that_breaks_off_still_waits_at_its_gate(desk):
    broken = rig.streamed(rig.command("touch half"), "claude")
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    begun = broken.body.partition("event: message_delta")[0]
    broken.body = f"{begun}event: error\ndata: {json.dumps(error)}\n\n"
    desk.replies = [broken]
    run = desk.agent().start("Go.")
    run.session.deny(gate(run), "No.")
    assert run.wait(60).output == "Done."
    assert not (desk.work / "half").exists()


def test_missing_login_says_how_to_log_in_and_the_run_can_go_on(desk):
    run = settled(desk.agent({"ANTHROPIC_API_KEY": ""}).start("Tidy up.", session="shed"))
    assert "auth login" in run.reason
    assert desk.server.requests == []
    desk.agent(model="claude-sonnet-4-5")
    run.resume()
    assert run.wait(60).output == "Done."
    assert "Tidy up." in desk.sent
    assert "Not logged in" not in desk.sent


def test_missing_program_or_package_says_how_to_get_it(tmp_path, monkeypatch):
    with pytest.raises(NotFound, match=r"no program .*nowhere.*\[claude\]"):
        ClaudeCode(command=tmp_path / "nowhere").check()
    monkeypatch.setitem(sys.modules, "claude_agent_sdk", None)
    with pytest.raises(NotFound, match=r"\[claude\]"):
        ClaudeCode().check()


@pytest.mark.parametrize("options", [{"model": ""}, {"env": {"A": 1}}, {"command": ["claude"]}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(InvalidInput):
        ClaudeCode(**options)
