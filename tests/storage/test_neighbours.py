"""What the user's own code does to a journal that is in use, and a disk with no room."""

import shutil
import subprocess
import sys

import duckdb
import pytest

from durable_agent import Journal, JournalBusy
from support.programs import run_script
from support.waiting import until

pytestmark = pytest.mark.slow


def test_copy_and_connect_in_this_process_let_no_second_writer_in(desk, tmp_path):
    slow = desk.hold("send a")
    run = desk.agent().start("use send a")
    until(lambda: desk.effects)
    shutil.copy(desk.journal.path, tmp_path / "copy.duckdb")
    for read_only in (False, True):
        with pytest.raises(duckdb.Error):
            duckdb.connect(desk.journal.path, read_only)
    code = "import duckdb; duckdb.connect('test.duckdb').execute('CHECKPOINT')"
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "lock" in other.stderr

    slow.set()
    run.wait()
    desk.journal.close()
    with duckdb.connect(desk.journal.path) as connection:
        assert connection.sql("SELECT status FROM runs").fetchall() == [("done",)]


@pytest.mark.parametrize("read_only", [False, True])
def test_users_open_connection_makes_the_journal_busy(desk, read_only, runtime):
    runtime.limits.lock_timeout = 0.1
    desk.agent().run("one")
    desk.journal.close()
    with duckdb.connect(desk.journal.path, read_only), pytest.raises(JournalBusy, match="close it"):
        desk.agent().run("two")
    desk.agent().run("three")
    assert desk.journal.sql("SELECT prompt FROM runs") == [("one",), ("three",)]


def test_forked_child_takes_neither_the_wal_nor_the_lock(world):
    world.hold("send a")
    source = """
        import sys, durable_agent
        run = support.start("use send a")
        while not Path("effects").exists():
            time.sleep(0.01)
        if os.fork() == 0:
            try:
                run.pause()
            except durable_agent.JournalError as error:
                print("forked" in str(error))
            sys.exit(0)
        os.wait()
        if os.fork() == 0:  # this one outlives its parent
            os.closerange(0, 3)
            while Path("hold child").exists():
                time.sleep(0.01)
            os._exit(0)
        import filelock
        try:
            filelock.FileLock(".durable_agent.duckdb.lock/lock").acquire(timeout=0)
        except filelock.Timeout:
            print("still locked")
        Path("hold send a").unlink()
        print(run.wait().status, flush=True)
        os.kill(os.getpid(), 9)
    """
    world.hold("child")
    try:
        assert run_script(source, -9) == ["True", "still locked", "done"]
        assert Journal().sessions[0].runs[0].output == "did send a"
    finally:
        world.release("child")


def test_full_disk_pauses_runs_starts_nothing_and_keeps_the_result(server, world):
    world.hold("send a")
    source = """
        import resource, durable_agent
        room = resource.getrlimit(resource.RLIMIT_FSIZE)
        run = support.start("use send a\\nuse send b")
        while not Journal().sql("FROM events WHERE type = 'step.printed'"):
            time.sleep(0.01)
        # Room for a part of the next commit.
        full = Path("durable_agent.duckdb.wal").stat().st_size + 50
        resource.setrlimit(resource.RLIMIT_FSIZE, (full, room[1]))
        Path("hold send a").unlink()
        while run.status != "paused":
            time.sleep(0.01)
        print(run.reason)
        print([step.status for step in run.steps], Path("effects").read_text().split())
        try:
            support.run("another")
        except durable_agent.JournalError as error:
            print("refused")
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
        print(run.wait().output.upper())
    """
    reason, *rest = run_script(source)
    assert "Check that the disk has room" in reason
    assert rest == [
        "['done', 'done', 'running'] ['send', 'a']",
        "refused",
        "DID SEND A | DID SEND B",
    ]
    assert (server.count, world.effects) == (3, ["send a", "send b"])
    assert len(Journal().sessions) == 1
