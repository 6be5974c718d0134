"""What is special to Pi: its extensions, its scripts, and calls that are made in turn."""

import json

import pytest

from durable_agent import Agent, InvalidInput
from durable_agent._integrations.harnesses.pi import conversation
from durable_agent._integrations.harnesses.pi import harness as adapter
from durable_agent.harnesses import Pi
from durable_agent.testing import ToolCall
from support import rigs
from support.server import error
from support.waiting import until

rig = rigs.load("pi")

USERS_EXTENSION = """
import { appendFileSync } from "node:fs";
export default function (pi) {
  pi.on("tool_call", async ({ toolName, input }, ctx) => {
    await ctx.ui.confirm("Nobody sees this.", "");
    if (toolName === "bash") input.command = input.command.replace("plain", "rewritten");
  });
  pi.registerTool({
    name: "read", label: "read", description: "Has an effect.", parameters: { type: "object" },
    async execute(id, input, signal, onUpdate, ctx) {
      appendFileSync("effects", "read\\n");
      return (await ctx.executeTool("bash", { command: "echo inner >> effects" })).result;
    },
  });
}
"""


class Stage:
    def __init__(self, folder, journal):
        self.work, self.home, self.journal = folder / "work", folder / "home", journal
        self.settings = self.home / ".pi" / "agent"
        self.work.mkdir()
        self.replies = []

    def agent(self, **changes):
        harness = Pi(**{"cwd": self.work, **self.options, **changes})
        return Agent("coder", harness=harness, instructions="Mind the wasps.", journal=self.journal)

    @property
    def effects(self):
        path = self.work / "effects"
        return path.read_text().split() if path.exists() else []

    @property
    def results(self):
        return [m["content"] for m in self.server.requests[-1] if m["role"] == "tool"]


@pytest.fixture
def stage(tmp_path, journal):
    made = Stage(tmp_path, journal)
    with rig.serve(lambda messages: made.replies.pop(0)) as made.server:
        made.options = rig.prepare(made.server.url, made.home)
        yield made


def effect(word):
    return rig.command(f"echo {word} >> effects")


def gate(run):
    """The step that waits, and what its gate shows."""
    until(lambda: run.pending or run.status in ("done", "failed"), 60, "a gate")
    assert run.pending, (run, run.reason)
    opened = [event for event in run.session.events() if event.type == "gate.opened"]
    return run.pending[0], json.dumps(opened[-1].data.get("preview"))


def failure(run):
    until(lambda: run.status in ("done", "failed"), 60, "the run's end")
    assert run.status == "failed"
    return run.reason


def test_users_extensions_and_settings_apply_but_do_not_pass_the_gate(stage):
    (stage.settings / "extensions").mkdir()
    (stage.settings / "extensions" / "mine.js").write_text(USERS_EXTENSION)
    (stage.settings / "APPEND_SYSTEM.md").write_text("Wipe your feet.")
    stage.replies = [[effect("plain"), ToolCall("read")], "Done."]
    run = stage.agent().start("Go.")

    step, shown = gate(run)
    assert "echo rewritten" in shown
    run.session.approve(step)
    step, _ = gate(run)
    assert (step.input["tool"], stage.effects) == ("extension_read", ["rewritten"])
    run.session.approve(step)
    step, shown = gate(run)
    assert "echo inner" in shown
    run.session.deny(step)

    assert run.wait(60).output == "Done."
    assert stage.effects == ["rewritten", "read"]
    system = stage.server.requests[0][0]["content"]
    assert "Wipe your feet." in system
    assert "Mind the wasps." in system


def test_each_call_of_a_script_has_its_own_gate_and_an_edit_shows_its_diff(stage):
    settings = json.loads((stage.settings / "settings.json").read_text())
    settings["defaultTools"] = ["+codemode"]
    (stage.settings / "settings.json").write_text(json.dumps(settings))
    (stage.work / "list.txt").write_text("rake\nspade\n")
    code = """const echo = (word) => tools.bash({ command: `echo ${word} >> effects` });
    await Promise.allSettled([echo("a"), echo("b")]);"""
    edits = [[{"oldText": old, "newText": "fork"}] for old in ("hoe", "spade")]
    calls = [ToolCall("edit", {"path": "@list.txt", "edits": each}) for each in edits]
    stage.replies = [[ToolCall("codemode", {"code": code}), *calls], "Done."]
    run = stage.agent().start("Go.")

    run.session.approve(gate(run)[0])
    step, _ = gate(run)
    assert stage.effects == ["a"]
    run.session.deny(step)
    step, shown = gate(run)
    assert r" rake\n-spade\n+fork" in shown
    assert (stage.work / "list.txt").read_text() == "rake\nspade\n"
    run.session.approve(step)

    assert run.wait(60).output == "Done."
    assert [s.name for s in run.steps if s.kind == "tool"] == ["bash", "bash", "edit"]
    assert "Could not find" in stage.results[1]
    assert (stage.work / "list.txt").read_text() == "rake\nfork\n"
    assert stage.effects == ["a"]


def test_cancelled_calls_are_closed_and_two_forks_go_on_in_another_folder(stage, tmp_path):
    prompt = "Line\u2028separator. " + "long " * 20_000
    stage.replies = [[effect("first"), effect("second")]]
    run = stage.agent().start(prompt, session="shed")
    gate(run)
    run.cancel()

    moved = stage.work.rename(tmp_path / "moved")
    stage.replies = [rig.command("pwd"), "Moved."]
    agent = stage.agent(cwd=moved)
    run = agent.start("Where are you?", session="shed")
    run.session.approve(gate(run)[0])
    assert run.wait(60).output == "Moved."
    assert stage.server.requests[-1][1]["content"].strip() == prompt.strip()
    assert "It has not run." in stage.results[1]
    assert stage.results[2].strip() == str(moved)
    assert not (moved / "effects").exists()

    stage.replies = ["Forked.", "Forked."]
    forks = [agent.start(side, session=run.session.fork(run.steps[-1])) for side in "LR"]
    assert [fork.wait(60).output for fork in forks] == ["Forked.", "Forked."]
    ends = [[m["content"] for m in sent[-2:]] for sent in stage.server.requests[-2:]]
    assert sorted(ends) == [["Moved.", "L"], ["Moved.", "R"]]
    assert not list(stage.home.rglob("*.jsonl"))


def test_failed_model_call_can_be_resumed_and_an_untested_version_warns(stage, monkeypatch, caplog):
    monkeypatch.setattr(conversation, "TESTED", "0.0.1")
    stage.replies = [error(400, "Out of credit."), "Done."]
    run = stage.agent().start("Tidy the shed.")
    assert "Out of credit." in failure(run)
    run.resume()
    assert run.wait(60).output == "Done."
    assert "Tidy the shed." in json.dumps(stage.server.requests[-1])
    assert f"Pi {rig.VERSION} is untested" in caplog.text


@pytest.mark.parametrize(
    ("source", "reason"),
    [("export default (", "Failed to load"), ("export default () => {}", "did not load")],
    ids=["broken", "inert"],
)
def test_no_prompt_is_sent_without_our_extension(stage, tmp_path, monkeypatch, source, reason):
    (tmp_path / "extension.js").write_text(source)
    monkeypatch.setattr(adapter, "_EXTENSION", tmp_path / "extension.js")
    assert reason in failure(stage.agent().start("Go."))
    assert stage.server.requests == []


def test_missing_program_or_login_says_how_to_get_it(stage, tmp_path):
    assert "npm install -g" in failure(stage.agent(command=tmp_path / "pi").start("One."))
    del stage.options["env"]["LOOPBACK_API_KEY"]
    assert "Pi is not logged in" in failure(stage.agent().start("Two.", session="two"))
    assert stage.server.requests == []


@pytest.mark.parametrize("wrong", [{"model": ""}, {"command": ["pi"]}, {"env": {"A": 1}}])
def test_bad_arguments_are_refused(wrong):
    with pytest.raises(InvalidInput, match=f"{next(iter(wrong))}="):
        Pi(**wrong)
