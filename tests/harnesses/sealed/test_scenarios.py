"""What every adapter must do with its real program. Starts are slow, so the stories are long."""

import contextlib
import json
import os
import re
import shutil
import signal

import psutil
import pytest

from durable_agent import Agent, harnesses, tool
from durable_agent._features.harnesses.programs import SUPERVISOR
from durable_agent._records.folder import place
from durable_agent.tools import Sandbox
from support.notebook import Notebook
from support.waiting import until

SET_UP = """%load_ext durable_agent
from durable_agent import Agent, harnesses
coder = Agent("coder", harness=harnesses.{name}(cwd="work", **{options!r}))
"""
ASK = "%%agent coder --to run --background\nTidy the shed."
SLOW = "setsid sleep 300 &\necho slow >> effects\nsleep 300\n"
TOOL_STATUSES = "[s.status for s in run.steps if s.kind == 'tool']"


class Stage:
    """A program's folders, and its model, which gives `replies` in order."""

    def __init__(self, rig, folder):
        self.rig, self.replies = rig, []
        self.work, self.home = folder / "work", folder / "home"
        self.work.mkdir()

    def reply(self, messages):
        return self.replies.pop(0) if self.replies else "This request was not expected."

    def new_home(self):
        """Returns the adapter's arguments."""
        if self.home.exists():
            shutil.rmtree(self.home)
        self.home.mkdir()
        return self.rig.prepare(self.server.url, self.home)

    def effect(self, word):
        return self.rig.command(f"echo {word} >> effects")

    @property
    def effects(self):
        path = self.work / "effects"
        return path.read_text().split() if path.exists() else []

    def sent(self, number):
        return json.dumps(self.server.requests[number])

    def processes(self):
        """By their folder, which finds those that have left their parents too."""
        here = (p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(self.work))
        return alive(here)


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@pytest.fixture
def stage(rig, tmp_path):
    made = Stage(rig, tmp_path)
    with rig.serve(made.reply) as made.server:
        yield made


@pytest.fixture
def notebook(tmp_path):
    opened = Notebook(tmp_path / "shed.ipynb")
    yield opened
    opened.close()


def open_on_a_new_machine(notebook, stage):
    """Only the journal and the working folder are kept. Returns what the prompt's cell shows."""
    set_up = SET_UP.format(name=stage.rig.CLASS, options=stage.new_home())
    notebook.cells = {"set-up": set_up, "ask": ASK}
    return notebook.start().run_all()["ask"]


def kill(notebook, stage):
    started = psutil.Process(notebook.pid).children(recursive=True)
    assert started
    notebook.kill()
    with contextlib.suppress(AssertionError):
        until(lambda: not alive(started) and not stage.processes(), timeout=15)
    left = [process.cmdline() for process in alive({*started, *stage.processes()})]
    for process in alive(started):
        process.kill()
    assert not left, "These outlived the kernel."


def at_gate(notebook, shown, command):
    """Returns the gate's code, once the timeline shows the command in it."""
    notebook.until("bool(run.pending) or run.status in ('done', 'failed', 'paused')")
    assert notebook.value("run.status") == "waiting", notebook.value("run.reason")
    gate = re.compile(f"│ .*{re.escape(command)}")
    until(lambda: notebook.pump() or gate.search(shown.text), 15, f"{command!r} in the gate")
    [code] = notebook.value("[step.code for step in run.pending]")
    return code


def answer(notebook):
    notebook.until("bool(run.pending) or run.status in ('done', 'failed', 'paused')")
    assert notebook.value("run.status") == "done", notebook.value("run.reason")
    return notebook.value("run.output")


def assert_nothing_was_sent_again(stage, count):
    """Each request holds one more of the model's replies than the last, so none is a repeat."""
    calls = [sum(len(m.get("tool_calls") or ()) for m in sent) for sent in stage.server.requests]
    assert calls == list(range(count)), stage.server.requests


def test_command_killed_midway_is_not_repeated_and_the_run_answers(stage, notebook):
    (stage.work / "slow.sh").write_text(SLOW)
    first = stage.rig.command("echo quick >> effects; echo $((6000 + 161))")
    stage.replies = [first, stage.rig.command("sh slow.sh"), "The shed is tidy."]
    shown = open_on_a_new_machine(notebook, stage)
    for command in ("echo quick >> effects", "sh slow.sh"):
        notebook.value(f"run.session.approve({at_gate(notebook, shown, command)!r})")
    until(lambda: "slow" in stage.effects, what="the slow command")
    kill(notebook, stage)

    open_on_a_new_machine(notebook, stage)
    assert answer(notebook) == "The shed is tidy."
    assert stage.effects == ["quick", "slow"]
    assert notebook.value(TOOL_STATUSES) == ["done", "interrupted"]
    assert_nothing_was_sent_again(stage, 3)
    assert "Tidy the shed." in stage.sent(-1)
    assert "6161" in stage.sent(-1)
    assert "may have run" in stage.sent(-1)


def test_gates_survive_restarts_and_then_deny_prevents_and_approve_acts_once(stage, notebook):
    sweep = stage.effect("sweep")
    stage.replies = [stage.effect("burn"), sweep, sweep, "The shed is swept."]
    code = at_gate(notebook, open_on_a_new_machine(notebook, stage), "echo burn >> effects")
    kill(notebook, stage)

    shown = open_on_a_new_machine(notebook, stage)
    assert at_gate(notebook, shown, "echo burn >> effects") == code
    assert len(stage.server.requests) == 1
    notebook.value(f"run.session.deny({code!r}, 'No fires today.')")
    code = at_gate(notebook, shown, "echo sweep >> effects")
    assert "No fires today." in stage.sent(1)
    kill(notebook, stage)

    shown = open_on_a_new_machine(notebook, stage)
    assert at_gate(notebook, shown, "echo sweep >> effects") == code
    assert stage.effects == []
    notebook.value(f"run.session.approve({code!r})")
    assert answer(notebook) == "The shed is swept."
    assert stage.effects == ["sweep"]
    assert notebook.value(TOOL_STATUSES)[0] == "denied"
    assert "may have run" not in stage.sent(-1)
    assert_nothing_was_sent_again(stage, 4)


def test_model_is_not_called_between_the_kernels_death_and_the_programs(stage, notebook):
    stage.replies = [stage.effect("burn"), "Nobody hears this."]
    at_gate(notebook, open_on_a_new_machine(notebook, stage), "echo burn >> effects")
    [supervisor] = [
        p for p in psutil.Process(notebook.pid).children() if str(SUPERVISOR) in p.cmdline()
    ]
    supervisor.suspend()  # as on a busy machine
    try:
        os.kill(notebook.pid, signal.SIGKILL)
        with contextlib.suppress(AssertionError):
            until(lambda: len(stage.server.requests) > 1, timeout=3)
    finally:
        supervisor.resume()
    notebook.died()
    until(lambda: not stage.processes(), 15, "the program to end")
    assert (len(stage.server.requests), stage.effects) == (1, [])


def next_gate(run):
    """The first step that waits, and the command or the diff that its gate shows."""
    until(lambda: run.pending or run.status in ("done", "failed", "paused"), what="a gate")
    assert run.pending, (run, run.reason)
    step = run.pending[0]
    events = [event for event in run.session.events() if event.type == "gate.opened"]
    return step, events[-len(run.pending)].data.get("preview") or {}


def keys_in(options, home):
    """The dummy key, from the environment or from the settings that the rig has written."""
    files = [path.read_text(errors="replace") for path in home.rglob("*") if path.is_file()]
    named = r"""(?i)(?:key|token)["']?\s*[:=]\s*["']([^"']{8,})["']"""
    return re.findall(named, "\n".join([json.dumps(options).replace('\\"', '"'), *files]))


def test_tools_of_each_kind_then_a_second_prompt_and_a_fork(stage, journal):
    rig, weighed, options = stage.rig, [], stage.new_home()
    keys = keys_in(options, stage.home)
    harness = getattr(harnesses, rig.CLASS)(cwd=stage.work, **options)

    @tool
    def weigh(item: str) -> str:
        """Weigh a thing."""
        weighed.append(item)
        return "It weighs 7341 g."

    (stage.work / "list.txt").write_text("one rusty spade\n")
    read = rig.read and rig.read(str(stage.work / "list.txt"))
    own = harness.takes_tools and rig.notebook_tool("weigh", {"item": "spade"})
    write = rig.write(str(stage.work / "note.txt"), "oil the hinge\n")
    both = ["Two at once.", stage.effect("left"), stage.effect("right")]
    stage.replies = [*filter(None, [read, write, both, own]), "All is in order."]
    count = len(stage.replies)
    agent = Agent(
        "coder",
        harness=harness,
        instructions="Mind the wasps.",
        tools=[weigh] if own else [],
        journal=journal,
    )
    run = agent.start("Tidy the shed.", session="shed")

    step, preview = next_gate(run)
    assert preview.get("type") == "diff", (step, preview)
    assert "+oil the hinge" in preview["text"]
    assert not (stage.work / "note.txt").exists()
    if read:
        assert "one rusty spade" in stage.sent(1)
        # The read may be in the same reply as the write, and then it ends after the gate opens.
        until(lambda: [s.status for s in run.steps if s.kind == "tool"] == ["done", "waiting"])
    run.session.approve(step)

    for _ in range(2):
        step, preview = next_gate(run)
        assert ">> effects" in json.dumps(preview)
        if "left" in json.dumps(step.input):
            run.session.deny(step, "Not that side.")
        else:
            run.session.approve(step)
    if own:
        step, _ = next_gate(run)
        assert (step.name, step.input, weighed) == ("weigh", {"item": "spade"}, [])
        run.session.approve(step)

    assert run.wait(60).output == "All is in order."
    assert (stage.work / "note.txt").read_text().strip() == "oil the hinge"
    assert stage.effects == ["right"]
    assert not own or (weighed == ["spade"] and "7341" in stage.sent(-1))
    statuses = [step.status for step in run.steps if step.kind == "tool"]
    assert sorted(statuses) == ["denied", *["done"] * (count - 1)]
    assert len(stage.server.requests) == count
    assert (run.usage.input_tokens, run.usage.output_tokens) == (10 * count, 5 * count)

    stage.replies = ["The fence is green.", "The roof is mended."]
    second = agent.run("Paint the fence.", session="shed")
    assert second.output == "The fence is green."
    assert (second.usage.input_tokens, second.usage.output_tokens) == (10, 5)
    fork = run.session.fork(run.steps[-1])
    assert agent.run("Mend the roof.", session=fork).output == "The roof is mended."
    assert len(stage.server.requests) == count + 2
    for number, prompt in [(-2, "Paint the fence."), (-1, "Mend the roof.")]:
        said = ["Tidy the shed.", "oil the hinge", "All is in order.", prompt]
        assert re.search(".*".join(said), stage.sent(number))
        assert stage.sent(number).count("All is in order.") == 1
        assert "Mind the wasps." in stage.sent(number)
    assert "the fence" not in stage.sent(-1).lower()
    assert stage.effects == ["right"]
    until(lambda: not stage.processes(), 15, "the program to end")

    events = [*second.session.events(), *fork.events()]
    assert "Paint the fence." in repr([e.data for e in events if e.type == "harness.mirrored"])
    stored = repr([events, *journal.sql("FROM events")])
    assert keys, "The rig's dummy key was not found. Give it 8 characters or more."
    assert [key for key in keys if key in stored] == []


def test_in_a_sandbox_a_fork_rewinds_its_files_and_the_users_stay_untouched(stage, tmp_path):
    def to_the_end(run):
        while until(lambda: run.pending or run.status in ("done", "failed")) is not True:
            run.session.approve(run.pending[0])
        assert run.status == "done", run.reason
        return (box.files(run.session) / "effects").read_text().split()

    (stage.work / "effects").write_text("given\n")
    box = Sandbox(files="work")
    harness = getattr(harnesses, stage.rig.CLASS)(cwd=box, **stage.new_home())
    coder = Agent("coder", harness=harness, journal=tmp_path / "shed.duckdb")
    failing = stage.rig.command("echo two >> effects; exit 1")
    stage.replies += [stage.effect("one"), failing, "Tidy."]
    run = coder.run("Tidy the shed.")
    assert run.pending and to_the_end(run) == ["given", "one", "two"]

    stage.replies += [stage.effect("other"), "Tidy too."]
    fork = run.session.fork(next(step for step in run.steps if step.kind == "tool"))
    assert to_the_end(fork.resume()) == ["given", "one", "other"]
    assert len(set(re.findall(r"durable-agent-workspace-\w+", stage.sent(-1)))) <= 1
    assert stage.effects == ["given"]
    box.apply(fork)
    assert stage.effects == ["given", "one", "other"]
    until(lambda: not [*place("workspaces").iterdir()], what="the folders to be removed")
