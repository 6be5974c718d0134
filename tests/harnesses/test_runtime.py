"""What the runtime makes of any harness."""

import asyncio
import contextlib
import inspect
import signal
import subprocess
import sys

import psutil
import pytest

from durable_agent import Agent, InvalidInput, Journal, RunFailed, hook
from durable_agent._core.audit import audit
from durable_agent._features.harnesses.programs import Programs
from durable_agent._ui.views.picture import Panel
from durable_agent.harnesses import Harness
from support.engines import engine_of
from support.play_harness import Play
from support.waiting import until


@pytest.fixture
def play():
    return Play()


@pytest.fixture
def coder(play, journal):
    return Agent("coder", harness=play, journal=journal.path)


def restart(run):
    """The same run, in the process that comes after a kill."""
    name, path = run.session.name, engine_of(run).path
    engine_of(run).abandon()
    return Journal(path).session(name).runs[-1]


def rows(run):
    return [(step.name, step.status) for step in run.steps if step.kind == "tool"]


def test_reads_run_and_the_rest_waits_with_its_command_shown(coder, play):
    run = coder.run("use look 1 use look bad\nuse pay 2 use mystery 3")
    pay, mystery = run.pending
    assert (play.effects, play.asked) == (["look 1", "look bad"], 2)
    assert (mystery.name, mystery.input["tool"]) == ("other_tool", "mystery")
    assert pay._read(lambda step: step.gate.preview["text"]) == "pay 2"
    run.session.approve(pay), run.session.deny(mystery, "No.")
    assert run.wait(30).output.endswith(
        "did pay 2 | Denied: a person refused this call, so it did not run. Their reason: No."
    )
    assert [status for _, status in rows(run)] == ["done", "failed", "done", "denied"]
    assert (run.usage.input_tokens, run.usage.cost, len(play.prompts)) == (30, 1.5, 1)
    assert audit(run.__ref__.read(lambda line, _: engine_of(run).cache.history(line.id))) == []
    until(lambda: not play.running)


def test_notebook_tools_have_their_own_gates_and_unasked_calls_are_marked(desk, play, journal):
    send = desk.tools[2]
    run = Agent("coder", harness=play, tools=[send], journal=journal).run("use send 1\nuse sneak 2")
    assert (run.output, desk.effects) == ("did send 1 | sneaked", ["send 1"])
    assert rows(run) == [("send", "done"), ("unasked_tool", "done")]
    _, drawn = Panel.of(run.__ref__).draw()
    assert "without asking" in drawn[4]["notes"][0]


def test_interrupted_call_is_told_as_one_that_may_have_run(coder, play):
    play.holds["pay 1"] = True
    run = coder.run("use pay 1")
    run.session.approve(run.pending[0])
    until(lambda: play.effects)
    run = restart(run).resume()
    assert (rows(run), play.effects) == ([("pay", "interrupted")], ["pay 1"])
    assert "may have run" in run.output
    assert play.histories == [{}, {"log": "use pay 1\n"}]
    until(lambda: not play.running)


def test_approval_given_after_a_restart_passes_once_to_the_same_call(coder, play):
    run = restart(coder.run("use pay 1"))
    run.session.approve(run.pending[0])
    assert run.wait(30).output == "did pay 1"
    assert (rows(run), play.effects) == ([("pay", "cancelled"), ("pay", "done")], ["pay 1"])
    assert Panel.of(run.__ref__).draw()[1][4]["notes"] == ["approved at step 3"]
    assert "call it again" in Panel.of(run.__ref__).draw()[1][2]["notes"][1]
    assert not run.__ref__.read(lambda _, state: state.owed)
    assert run.session.fork(3).resume().status == "waiting"


def test_edited_arguments_are_what_runs(coder, play):
    run = coder.run("use pay 1\nuse pay 2")
    run.session.approve(run.pending[0], {"item": "2"})
    until(lambda: play.effects and run.pending)
    assert play.effects == ["pay 2"]
    assert rows(run) == [("pay", "cancelled"), ("pay", "done"), ("pay", "waiting")]


def test_pause_holds_the_next_model_call_and_a_steer_reaches_it(coder, play):
    play.holds["look 1"] = True
    run = coder.start("use look 1\nuse look 2")
    until(lambda: play.effects)
    run.pause()
    play.holds.clear()
    until(lambda: rows(run) == [("look", "done")])
    run.session.steer("Stop there.")
    assert play.asked == 1
    assert run.resume().output.endswith("did look 1]\n\nStop there.")
    assert play.effects == ["look 1"]


def test_cancel_stops_the_program(coder, play):
    run = coder.run("use pay 1")
    assert play.running
    run.cancel()
    until(lambda: not play.running)
    assert play.effects == []


def test_program_that_falls_over_in_a_call_is_started_again(coder, play):
    run = coder.run("use pay crash")
    run.session.approve(run.pending[0])
    assert "may have run" in run.wait(30).output


def test_forks_resets_and_other_agents_give_it_the_right_history(coder, play, desk):
    desk.agent().run("Zero.", session="s")
    first = coder.run("One.", session="s")
    assert play.prompts == ["Zero.\n\n[The assistant replied: heard Zero.]\n\nOne."]
    coder.run("Two.", session="s")
    fork = first.session.fork(first.steps[-1])
    coder.run("Other.", session=fork)
    assert play.prompts[1:] == ["Two.", "Other."]
    assert play.histories[1] == play.histories[2] == {"log": f"{play.prompts[0]}\n"}
    assert "are not rewound" in str(Panel.of(fork.__ref__).draw()[0]["notices"])
    assert Panel.of(first.__ref__).draw()[0]["notices"] == []
    with pytest.raises(InvalidInput, match="history of its own"):
        fork.fork(first.steps[-1], output="Another reply.")
    with pytest.raises(InvalidInput, match="history of its own"):
        coder.run("use look 1").steps[2].rerun()
    fork.reset("Afresh.")
    coder.run("Three.", session=fork)
    assert (play.histories[-1], play.prompts[-1]) == ({}, "Afresh.\n\nThree.")


def test_export_takes_the_history_along_but_no_approval(coder, play):
    run = restart(coder.run("use pay 1"))
    run.session.approve(run.pending[0])
    run.wait(30)
    exported = run.session.fork(3).export("run.jsonl")
    with Journal("other.duckdb") as other:
        Agent("coder", harness=play, journal=other)
        assert other.load(exported).resume().status == "waiting"
    assert play.histories[-1] == {"log": "use pay 1\n"}
    assert play.effects == ["pay 1"]


@pytest.mark.slow
def test_worker_stops_it_at_a_gate_and_another_goes_on(fleet, play):
    source = inspect.getsource(inspect.getmodule(Play))
    fleet.define(source + "from durable_agent import Agent\nAgent('coder', harness=Play())")
    first = fleet.start()
    run = Agent("coder", harness=play, journal=Journal(fleet.url, execute=False)).run("use pay 1")
    first.kill()
    fleet.start()
    run.session.approve(run.pending[0])
    assert (run.wait(60).output, play.effects) == ("did pay 1", [])


def test_its_limits_are_on_its_timeline(play, coder):
    play.limits = ["It reads files without asking."]
    [notice] = Panel.of(coder.run("Hello.").__ref__).draw()[0]["notices"]
    assert notice["text"] == "Play: It reads files without asking."


def test_settings_that_a_harness_cannot_honour_are_refused(play, desk):
    for options, cause in [
        ({"model": "gpt"}, "harness's own"),
        ({"context_window": 1000}, "harness's own"),
        ({"tools": desk.tools[:1]}, "two tools named 'look'"),
        ({"hooks": [hook("after_tool")(lambda event: None)]}, "could change nothing"),
        ({"harness": Play}, "one of durable_agent.harnesses"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            Agent("coder", **{"harness": play} | options)


def test_failure_names_its_cause_and_can_be_resumed(journal, tmp_path):
    class Broken(Harness):
        @contextlib.asynccontextmanager
        async def start(self, link):
            await (await link.launch([sys.executable, "-c", "exit('No login.')"])).wait()
            yield 1 / 0

    agent = Agent("coder", harness=Broken("repo"), journal=journal)
    with pytest.raises(RunFailed, match="repo, which is no folder"):
        agent.run("Go.", session="s")
    (tmp_path / "repo").mkdir()
    with pytest.raises(RunFailed, match=r"(?s)ZeroDivisionError.*No login"):
        journal.session("s").resume()


@pytest.mark.slow
def test_no_process_outlives_its_owner_even_one_that_has_left_its_parent(tmp_path):
    owner = """
import asyncio, pathlib, time
from durable_agent._features.harnesses.programs import Programs
async def main():
    programs = Programs(pathlib.Path())
    script = "(setsid sleep 300 & echo $!); echo $$; exec sleep 300"
    lines = (await programs.launch(["sh", "-c", script], None)).stdout
    print(int(await lines.readline()), int(await lines.readline()), programs.scratch, flush=True)
    time.sleep(300)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", owner], stdout=subprocess.PIPE) as process:
        *pids, scratch = process.stdout.readline().decode().split()
        started = [psutil.Process(int(pid)) for pid in pids]
        process.kill()
    until(lambda: not any(each.is_running() for each in started))
    until(lambda: not (tmp_path / scratch).exists())


@pytest.mark.slow
def test_program_does_not_see_its_pipes_close_when_its_owner_dies(tmp_path):
    (tmp_path / "program.py").write_text("""
import os, pathlib, select, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print(os.getpid(), flush=True)
signal.sigwait([signal.SIGUSR1])
closed = select.select([0, 1], [], [], 0)[0]
pathlib.Path("closed").write_text(repr(closed))
signal.pause()
""")
    owner = """
import asyncio, pathlib, sys, time
from durable_agent._features.harnesses.programs import Programs
async def main():
    lines = (await Programs(pathlib.Path()).launch([sys.executable, "program.py"], None)).stdout
    print(int(await lines.readline()), flush=True)
    time.sleep(300)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", owner], stdout=subprocess.PIPE) as process:
        program = psutil.Process(int(process.stdout.readline()))
        supervisor = program.parent()
        supervisor.suspend()  # as on a busy machine
        process.kill()
    report = tmp_path / "closed"
    try:
        program.send_signal(signal.SIGUSR1)
        until(lambda: report.exists() and report.read_text())
    finally:
        supervisor.resume()
    assert report.read_text() == "[]"
    until(lambda: not program.is_running())


def test_program_gets_all_its_input_and_its_end_and_no_output_is_lost(tmp_path):
    async def echo(data):
        programs = Programs(tmp_path)
        try:
            return (await (await programs.launch(["cat"], None)).communicate(data))[0]
        finally:
            await programs.close()

    data = bytes(range(256)) * 20_000
    assert asyncio.run(echo(data)) == data


@pytest.mark.parametrize(
    ("path", "waits"),
    [("src/a.py", False), (".env.example", False), (".env", True), ("../a", True), ("link", True)],
)
def test_read_outside_the_folder_or_of_an_env_file_waits(coder, play, tmp_path, path, waits):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    play.argument = "file_path"
    run = coder.run(f"use look {path}")
    assert (len(run.pending), play.effects) == ((1, []) if waits else (0, [f"look {path}"]))
