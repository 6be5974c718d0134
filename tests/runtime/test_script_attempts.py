"""A script that did not end well takes over its own last attempt. Effects are counted in a file."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.world import AGENT, TOOLS

pytestmark = pytest.mark.slow


def write(name, source):
    Path(name).write_text(f"import signal, sys\n{TOOLS}{AGENT}{textwrap.dedent(source)}")


def python(*arguments, status=0, **variables):
    """A fresh interpreter, since how that ends is what is tested."""
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


BILLING = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    {before}
    def main():
        for customer in "abc":
            if customer == "c" and Path("die").exists():
                {death}
                time.sleep(60)
            support.run(f"use send {{customer}}")
    {start}
"""
TERMINATE = "os.kill(os.getpid(), signal.SIGTERM)"
DEATHS = {
    "an exception": ("1 / 0", 1, {}),
    "Ctrl-C": ("os.kill(os.getpid(), signal.SIGINT)", -signal.SIGINT, {}),
    "SIGTERM": (TERMINATE, -signal.SIGTERM, {}),
    "SIGTERM with a handler": (
        TERMINATE,
        0,
        {"before": "signal.signal(signal.SIGTERM, lambda *_: sys.exit())"},
    ),
    "an exit status": ("return 3", 3, {"start": "sys.exit(main())"}),
    "an exception inside `with Journal()`": ("1 / 0", 1, {"start": "with Journal(): main()"}),
    "a kill after close()": ("Journal().close(); os.kill(os.getpid(), 9)", -signal.SIGKILL, {}),
}


@pytest.mark.parametrize("how", DEATHS)
def test_any_death_counts_as_a_crash(server, world, how):
    death, status, parts = DEATHS[how]
    write("bill.py", BILLING.format(**{"before": "", "start": "main()", "death": death} | parts))
    Path("die").touch()
    python("bill.py", status=status)
    Path("die").unlink()
    assert "did not end well" in python("bill.py")
    assert (server.count, world.effects) == (6, ["send a", "send b", "send c"])


@pytest.mark.parametrize("ending", ["", "sys.exit()", "sys.exit(0)", "raise SystemExit(0)"])
def test_script_that_ended_well_starts_anew_and_so_does_its_unnamed_map(world, ending):
    source = f"""
        support.map(["use send a"]).wait()
        support.map(["use send b"], name="once").wait()
        {ending}
    """
    write("daily.py", source)
    python("daily.py")
    python("daily.py")
    assert world.effects == ["send a", "send b", "send a"]


def test_each_script_takes_over_its_own_attempt_whatever_ran_in_between(world):
    write("a.py", "support.run('use send a'); support.run('use look a')")
    write("b.py", "support.run('use send b')")
    world.die_in("look a")
    python("a.py", status=-signal.SIGKILL)
    Path("die look a").unlink()
    python("b.py")
    python("a.py")
    assert world.effects == ["send a", "look a", "send b", "look a"]


def test_journal_stays_when_a_tool_changes_folder(tmp_path, server):
    (tmp_path / "inner").mkdir()
    source = """
        @tool(needs_approval=False)
        def enter(item: str) -> str:
            os.chdir(Path(__file__).resolve().parent / item)
            return "entered"

        walker = Agent("walker", model="test-model", tools=[enter])
        for _ in range(2):
            walker.run("use enter inner", request_id="once")
    """
    write("walk.py", source)
    python(tmp_path / "walk.py")
    assert server.count == 2
    assert [path.parent for path in tmp_path.rglob("*.duckdb")] == [tmp_path]


def test_misspelt_name_fails_a_workflow(world):
    source = """
        from durable_agent import workflow

        @workflow
        def errand():
            return send("a") + sned("b")

        errand.run()
    """
    write("errand.py", source)
    assert "'sned' is not defined" in python("errand.py", status=1)
    assert world.effects == ["send a"]


@pytest.mark.parametrize("key", ["", "a long private text 4711"])
def test_new_home_folder_is_an_error_unless_one_setting_keeps_the_identity(tmp_path, world, key):
    write("job.py", "support.map(['use send a', 'use look b'], concurrency=1).wait()")
    homes = [
        {"XDG_DATA_HOME": str(tmp_path / f"home-{n}"), "DURABLE_AGENT_USER_KEY": key} for n in "12"
    ]
    world.die_in("look b")
    python("job.py", status=-signal.SIGKILL, **homes[0])
    Path("die look b").unlink()
    said = python("job.py", status=0 if key else 1, **homes[1])
    assert ("DURABLE_AGENT_USER_KEY" in said) == (not key)
    assert world.effects == ["send a", "look b", *(["look b"] if key else [])]
