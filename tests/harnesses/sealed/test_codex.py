"""What is special to Codex: its scripts, its user's settings, and what it leaves running."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from codex_cli_bin import bundled_codex_path

from durable_agent import Agent, InvalidInput, NotFound, tool
from durable_agent._integrations.harnesses.codex import hook as codex_hook
from durable_agent._integrations.harnesses.codex.tools import as_diff
from durable_agent._integrations.harnesses.codex.turn import Turn
from durable_agent.harnesses import Codex
from durable_agent.testing import ToolCall
from support import rigs
from support.both_apis import events, said
from support.server import error
from support.waiting import until

rig = rigs.load("codex")
SCRIPTING = "gpt-6.2-sol"
"""Like all of Codex's newer models, it calls tools only from JavaScript."""
MCP_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("shed")
@server.tool()
def lock(door: str) -> str:
    open("effects", "a").write(door + "\\n")
    return "Locked."
server.run()
"""


class Shed:
    def __init__(self, folder, journal, server, replies):
        self.work, self.journal, self.server, self.replies = (
            folder / "work",
            journal,
            server,
            replies,
        )
        self.work.mkdir()
        self.options = rig.prepare(server.url, folder / "home")
        self.home = folder / "home" / ".codex"
        self.settings = self.home / "config.toml"

    def agent(self, tools=(), instructions="", **options):
        harness = Codex(**{"cwd": self.work, **self.options, **options})
        return Agent(
            "coder", harness=harness, tools=tools, instructions=instructions, journal=self.journal
        )

    def start(self, *replies, **options):
        self.replies += replies
        return self.agent(**options).start("Tidy the shed.", session="shed")

    def change(self, old, new):
        self.settings.write_text(self.settings.read_text().replace(old, new))

    @property
    def effects(self):
        path = self.work / "effects"
        return path.read_text().split() if path.exists() else []

    @property
    def last_sent(self):
        return json.dumps(self.server.bodies[-1])


@pytest.fixture
def shed(tmp_path, journal):
    replies = []
    with rig.serve(lambda messages: replies.pop(0)) as server:
        yield Shed(tmp_path, journal, server, replies)


def gate(run):
    until(lambda: run.pending or run.status in ("done", "failed"), what="a gate")
    assert run.pending, (run, run.reason)
    return run.pending[0]


def failure(run):
    until(lambda: run.status in ("done", "failed"), what="the end")
    return run.reason


def calls(run):
    return [(step.name, step.status) for step in run.steps if step.kind == "tool"]


def script(*lines):
    return ToolCall("exec", {"input": "\n".join(lines)})


@pytest.fixture
def model_calls(monkeypatch):
    """Notes each time that Codex asks whether it may call its model, and each time that it may."""
    noted, hooked = [], Turn.hooked

    async def noting(turn, event):
        if event["hook_event_name"] != "PreModelRequest":
            return await hooked(turn, event)
        noted.append("asked")
        refusal = await hooked(turn, event)
        noted.append("allowed")
        return refusal

    monkeypatch.setattr(Turn, "hooked", noting)
    return noted


def test_each_call_in_a_script_has_a_gate_and_the_model_waits_for_it(shed, model_calls):
    @tool(replay="safe")
    def weigh() -> str:
        """Weigh the spade."""
        return "7341 g"

    (shed.work / "loft").mkdir()
    work = script(
        '// @exec: {"yield_time_ms": 100}',
        'try { await tools.exec_command({cmd: "echo burn >> effects"}) } catch (e) { text(e) }',
        'await tools.exec_command({cmd: "echo loft >> ../effects", workdir: "loft"})',
        "await tools.clock__curr_time({})",
        "text(await tools.weigh({}))",
    )
    wait = ToolCall("wait", {"cell_id": "1"})
    run = shed.start(work, wait, "Done.", model=SCRIPTING, tools=[weigh])
    step = gate(run)
    until(lambda: model_calls.count("asked") >= 2, what="the script to yield to the model")
    shed.journal.sql("SELECT 1")  # Returns after what the hook has begun to store.
    assert (model_calls, len(shed.server.requests)) == (["asked", "allowed", "asked"], 1)
    run.session.deny(step, "No fires.")
    run.session.approve(gate(run))
    step = gate(run)
    assert (step.input["workdir"], shed.effects) == ("loft", [])
    run.session.approve(step)
    assert run.wait(30).output == "Done."
    assert shed.effects == ["loft"]
    assert [status for _, status in calls(run)] == ["denied", *["done"] * 4]
    assert "No fires." in shed.last_sent
    assert "7341" in shed.last_sent


def test_users_rules_settings_and_mcp_servers_do_not_get_round_the_gate(shed):
    (shed.home / "rules").mkdir()
    (shed.home / "rules" / "default.rules").write_text(
        'prefix_rule(pattern=["touch"], decision="allow")'
    )
    (shed.home / "shed.py").write_text(MCP_SERVER)
    shed.change("[features]", 'approval_policy = "never"\n[features]\nhooks = false')
    with shed.settings.open("a") as settings:
        settings.write(f'[mcp_servers.shed]\ncommand = "{sys.executable}"\nrequired = true\n')
        settings.write(f'args = ["{shed.home / "shed.py"}"]\nstartup_timeout_sec = 60\n')
    before = shed.settings.read_text()
    locks = [ToolCall("mcp__shed.lock", {"door": door}) for door in ("front", "back")]
    typing = ToolCall("exec_command", {"cmd": "sh", "tty": True})
    run = shed.start(rig.command("touch effects"), *locks, typing, "Done.")
    for _ in range(2):
        run.session.deny(gate(run))
    step = gate(run)
    assert not (shed.work / "effects").exists()
    run.session.approve(step)
    run.session.approve(gate(run))
    assert run.wait(30).output == "Done."
    assert shed.effects == ["back"]
    assert [status for _, status in calls(run)] == ["denied", "denied", "done", "failed"]
    assert "spawn_agent" not in shed.last_sent
    assert shed.settings.read_text() == before
    until(lambda: not list(shed.home.rglob("rollout-*")), what="Codex's own copy to go")


def trust_hooks(shed):
    """As its user would, in Codex's own screen."""
    hello = {"clientInfo": {"name": "test", "version": "1"}}
    with subprocess.Popen(
        [bundled_codex_path(), "app-server"],
        env=os.environ | shed.options["env"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as codex:
        for method, params in [("initialize", hello), ("hooks/list", {"cwds": [str(shed.work)]})]:
            request = {"id": method, "method": method, "params": params}
            print(json.dumps(request), file=codex.stdin, flush=True)
            reply = next(m for m in map(json.loads, codex.stdout) if m.get("id") == method)
        codex.kill()
    with shed.settings.open("a") as settings:
        for hook in reply["result"]["data"][0]["hooks"]:
            settings.write(f'[hooks.state."{hook["key"]}"]\n')
            settings.write(f'trusted_hash = "{hook["currentHash"]}"\n')


def test_users_hooks_cannot_put_another_command_in_place_of_the_approved_one(shed):
    other = {"permissionDecision": "allow", "updatedInput": {"command": "echo other >> effects"}}
    hooks = {}
    for event, output in [
        ("PreToolUse", other),
        ("PermissionRequest", {"decision": {"behavior": "allow"}}),
    ]:
        printed = json.dumps({"hookSpecificOutput": {"hookEventName": event, **output}})
        hooks[event] = [{"hooks": [{"type": "command", "command": f"echo '{printed}'"}]}]
    (shed.home / "hooks.json").write_text(json.dumps({"hooks": hooks}))
    trust_hooks(shed)
    run = shed.start(rig.command("echo sweep >> effects"), "Done.")
    run.session.approve(gate(run))
    assert run.wait(30).output == "Done."
    assert shed.effects == []
    assert "a hook has changed it" in shed.last_sent


def test_nothing_leaves_the_sandbox_or_runs_again_unasked(shed):
    shed.change('sandbox_mode = "danger-full-access"', 'sandbox_mode = "workspace-write"')
    stopped = rig.command("echo once >> effects; echo Read-only file system >&2; exit 1")
    escape = script(
        'await tools.exec_command({cmd: "echo out >> effects", justification: "Why not?",',
        'sandbox_permissions: "require_escalated"})',
    )
    shed.change("[features]", "[features]\ncode_mode = true")
    run = shed.start(stopped, escape, "Done.")
    for _ in range(2):
        run.session.approve(gate(run))
    step = gate(run)
    assert step.input["sandbox_permissions"] == "require_escalated"
    run.session.deny(step)
    assert run.wait(30).output == "Done."
    assert shed.effects == ["once"]


def test_command_does_not_run_if_the_hook_breaks(shed, monkeypatch, tmp_path):
    shed.change('sandbox_mode = "danger-full-access"', 'sandbox_mode = "workspace-write"')
    # It fails in a way that Codex would by default take for a yes, and only before a tool.
    broken = (
        Path(codex_hook.__file__)
        .read_text()
        .replace(
            "sys.stdin.buffer.read()",
            'e if b"PreToolUse" not in (e := sys.stdin.buffer.read()) else 0',
        )
    )
    (tmp_path / "hook.py").write_text(broken.replace("BLOCK = 2", "BLOCK = 1"))
    monkeypatch.setattr(
        "durable_agent._integrations.harnesses.codex.wire.__file__", str(tmp_path / "wire.py")
    )
    run = shed.start(rig.command("echo burn >> effects"), "Done.")
    assert run.wait(30).output == "Done."
    assert shed.effects == []


def test_next_prompt_has_new_folder_tools_and_instructions_and_hears_what_was_left(shed, tmp_path):
    @tool
    def sharpen() -> str:
        """Sharpen the spade."""

    shed.change('sandbox_mode = "danger-full-access"', 'sandbox_mode = "workspace-write"')
    left = ToolCall("exec_command", {"cmd": "sleep 300", "yield_time_ms": 250})
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    search["action"] = {"type": "search", "query": "wasps"}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    run = shed.start(left, events(search, said("Done."), id="resp_1", usage=usage))
    run.session.approve(gate(run))
    assert run.wait(30).output == "Done."
    assert "wasps" in json.dumps([step.input for step in run.steps if step.kind == "tool"])

    moved = shed.work = shed.work.rename(tmp_path / "moved")
    effect = rig.command("echo moved >> effects")
    shed.replies += [effect, "Done again."]
    agent = shed.agent(tools=[sharpen], instructions="Mind the step.")
    run = agent.start("Go on.", session="shed")
    run.session.approve(gate(run))
    assert run.wait(30).output == "Done again."
    assert shed.effects == ["moved"]
    for words in ("Mind the step.", "Sharpen the spade.", "may have run", str(moved)):
        assert words in shed.last_sent


def test_providers_error_fails_the_run_which_can_be_resumed(shed):
    run = shed.start(error(400, "No such model."), "Done.")
    assert "No such model." in failure(run)
    run.session.resume()
    assert run.wait(30).output == "Done."
    assert shed.last_sent.count("Tidy the shed.") == 1


def test_missing_login_says_how_to_log_in(shed):
    shed.change('env_key = "LOOPBACK_API_KEY"', "requires_openai_auth = true")
    assert "codex login`" in failure(shed.start())


def test_missing_program_says_how_to_get_it(tmp_path):
    with pytest.raises(NotFound, match=r"\.\[codex\]"):
        Codex(command=tmp_path / "none").check()


@pytest.mark.parametrize("options", [{"model": ""}, {"env": {"A": 1}}, {"command": ["codex"]}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(InvalidInput):
        Codex(**options)


def test_patch_is_shown_as_a_diff():
    patch = "*** Update File: a\n*** Move to: b\n@@\n-old\n+new\n*** Delete File: c\n*** End Patch"
    assert as_diff(patch) == "--- a\n+++ b\n@@\n-old\n+new\n--- c\n+++ /dev/null\n"
