"""A journal in a folder that git manages, that is read-only, or that an earlier release has."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from durable_agent import Journal, JournalBusy
from support.programs import run_script, start_script

pytestmark = pytest.mark.slow


def git(*arguments):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *settings, *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | alone).splitlines()


@pytest.fixture
def repository():
    Path(".gitignore").write_text("effects\n")
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "Begin")


def errors_of(source):
    with start_script(source) as script:
        return script.communicate()[1]


def test_git_add_stages_the_journal_alone(repository):
    run_script("support.run('use send a')")
    git("add", "-A")
    assert git("diff", "--cached", "--name-only") == ["durable_agent.duckdb"]


@pytest.mark.parametrize("removal", [("stash", "-u"), ("stash", "--all"), ("clean", "-fd")])
def test_vanished_journal_with_effects_is_not_replaced(repository, world, removal):
    charge = "support.run('use send a', request_id='order 1')"
    run_script(charge)
    git(*removal)
    said = errors_of(charge)
    assert "git stash pop" in said
    assert "accept=True" in said
    assert "send a" not in world.effects[1:]
    assert not Path("durable_agent.duckdb").exists()


def test_vanished_journal_can_be_restored_or_begun_afresh(repository, world):
    charge = "support.run('use send a', request_id='order 1')"
    run_script(charge)
    git("stash", "-u")
    run_script(charge, status=1)
    git("stash", "pop")
    run_script(charge)
    assert world.effects == ["send a"]

    git("stash", "-u")
    run_script("Journal(accept=True)")
    run_script(charge)
    assert world.effects == ["send a"] * 2


def test_vanished_journal_with_no_effects_is_replaced_with_a_notice(repository, world):
    run_script("support.run('use look a', request_id='r')")
    git("stash", "-u")
    assert "new journal" in errors_of("support.run('use look a', request_id='r')")
    assert world.effects == ["look a"] * 2


def test_this_release_and_the_previous_one_keep_each_other_out(desk, tmp_path, runtime):
    """That one locks the file `.NAME.lock`, and keeps its mark beside the journal."""
    runtime.limits.lock_timeout = 0.05
    with FileLock(tmp_path / ".old.duckdb.lock"):
        (tmp_path / ".old.duckdb.holder").write_text("an older kernel")
        with pytest.raises(JournalBusy, match="an older kernel"):
            Journal("old.duckdb")
    desk.agent(journal=Journal("old.duckdb")).run("use send a")
    with pytest.raises(IsADirectoryError):
        FileLock(tmp_path / ".old.duckdb.lock", timeout=0).acquire()


def test_read_only_journal_can_be_read_and_says_why_it_takes_no_prompt(server, world):
    with tempfile.TemporaryDirectory() as folder:  # another user cannot enter pytest's
        journal = Path(folder, "shared.duckdb")
        run_script("support.run('use send a')", DURABLE_AGENT_JOURNAL=str(journal))
        files = [Path(folder), *Path(folder).rglob("*")]
        for path in files:
            path.chmod(0o555)
        before = journal.read_bytes()
        source = """
            import durable_agent
            Agent("warm", model="test-model", journal="other.duckdb").run("hi").steps
            Journal("other.duckdb").sql("SELECT * FROM steps")
            if os.geteuid() == 0:  # who may write anywhere
                os.setuid(65534)
            print("got", Journal().sessions[0].runs[0].output)
            print(Journal().sql("SELECT count(*) FROM steps")[0][0])
            try:
                support.run("use send b")
            except durable_agent.JournalError as error:
                print(error)
        """
        answer, steps, refusal = run_script(source, DURABLE_AGENT_JOURNAL=str(journal))
        assert journal.read_bytes() == before
        for path in files:
            path.chmod(0o755)
    assert (answer, steps, world.effects) == ("got did send a", "4", ["send a"])
    assert "read-only" in refusal
