"""What a sandbox keeps out. Every secret, file and listener here is a dummy that the test makes."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from durable_agent import DurableAgentError, InvalidInput
from durable_agent.tools import Sandbox
from support.sandboxes import analyst, calls, files_of, prompt, results, sandbox_processes, sh
from support.waiting import until

pytestmark = pytest.mark.slow

SECRET = "dummy-4f7c1e9b2a6d8035"
TRY = """
def works(action):
    try:
        action()
    except OSError:
        return False
    return True
"""


def test_home_notebook_folder_and_journal_are_out_of_sight(do, journal, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    paths = [home / "diary", tmp_path / "notes.ipynb", tmp_path / "data" / "a.txt"]
    for path in paths[:2]:
        path.write_text("private")
    names = [*map(str, [*paths, journal.path, home, tmp_path, Path(os.__file__)])]
    assert do(f"import os\n[os.path.exists(p) for p in {names}]").output == str(
        [False] * 6 + [True]
    )


def test_private_folder_inside_a_visible_one_is_hidden(do, tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    (project := packages / "project").mkdir(parents=True)
    (packages / "installed.py").write_text("")
    (project / "notes").write_text("private")
    monkeypatch.syspath_prepend(packages)
    monkeypatch.chdir(project)
    code = f"import installed, os\nos.listdir({str(project)!r})"
    assert do(code).output == "[]"


def test_python_that_was_started_by_a_relative_path_works(do, monkeypatch):
    program = Path(sys.executable)
    monkeypatch.setattr(sys, "executable", f"{Path.cwd()}/{os.path.relpath(program)}")
    assert do("import sys; print(sys.executable)").output == str(program)


def test_only_its_own_folders_can_be_written(do, tmp_path, monkeypatch):
    (packages := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(packages)
    places = [str(packages), "/", "/dev", "/workspace", "/tmp"]
    code = f"{TRY}\n[works(lambda: open(p + '/dummy', 'w')) for p in {places}]"
    flags = "import os; [bool(os.statvfs(p).f_flag & os.ST_RDONLY) for p in ('/usr/bin', '/proc')]"
    run = do(code, flags, sh("grep CapEff /proc/self/status; unshare -U true 2>/dev/null"))
    assert results(run) == [
        "[False, False, False, True, True]",
        "[True, True]",
        "CapEff:\t0000000000000000\n[Exit status 1]",
    ]
    assert not [*packages.iterdir()]


def test_environment_and_other_processes_are_out_of_sight(do, monkeypatch):
    monkeypatch.setenv("SHOP_REGION", "dummy-region")
    command = [sys.executable, "-c", "input()", "dummy-neighbour"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as other:
        run = do(
            "import glob\nfiles = glob.glob('/proc/[0-9]*/environ')\n"
            "files += glob.glob('/proc/[0-9]*/cmdline')\n"
            "seen = b''.join(open(f, 'rb').read() for f in files)\n"
            "len(files), b'dummy-region' in seen, b'dummy-neighbour' in seen, b'PATH=' in seen",
            f"{TRY}\nimport os\nworks(lambda: os.kill({other.pid}, 0))",
        )
        other.communicate(b"\n")
    assert results(run) == ["(4, False, False, True)", "False"]


@pytest.mark.parametrize("network", [False, True])
def test_listeners_are_reached_only_with_network(journal, tmp_path, network):
    abstract = f"\0dummy-{os.getpid()}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(abstract)
        unix.listen()
        code = (
            f"{TRY}\nimport socket\n"
            f"(works(lambda: socket.create_connection({tcp.getsockname()}, 5).close()),\n"
            f" works(lambda: socket.socket(socket.AF_UNIX).connect({abstract!r})))"
        )
        run = analyst(Sandbox(network=network), journal).run(prompt(code))
        assert len(run.pending) == network
        for step in run.pending:
            run.session.approve(step)
        assert run.wait(60).output == str((network, network))


def test_hidden_files_secrets_and_outside_links_are_not_copied_in(do, data, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    (data / ".git").mkdir()
    (tmp_path / "outside").write_text("private")
    texts = {".env": "A=1", "prod.env": "A=1", ".git/config": "", "old.duckdb": ""}
    for name, text in (texts | {"settings.ini": f"key = {SECRET}\nsize = 1\n"}).items():
        (data / name).write_text(text)
    (data / "cache.bin").write_bytes(b"\0" + SECRET.encode())
    (data / "out").symlink_to("../outside")
    (data / "in").symlink_to("a.txt")
    box = Sandbox(files="data")
    run = do(sh("ls -A; rev settings.ini; sed -i 's/size = 1/size = 2/' settings.ini"), box=box)
    assert run.output.split("\n")[:4] == [
        "[These links or secrets are not copied in: cache.bin and out]",
        *("a.txt", "in", "settings.ini"),
    ]
    assert SECRET[::-1] not in run.output
    box.apply(run.session)
    assert (data / "settings.ini").read_text() == f"key = {SECRET}\nsize = 2\n"
    with pytest.raises(InvalidInput, match="`config` holds a secret"):
        Sandbox(variables={"config": {"header": f"Bearer {SECRET}"}})
    made = do(f"open('guess', 'w').write({SECRET[::-1]!r}[::-1])", box=box)
    assert "held one of the user's secrets" in calls(made)[0].error


def test_links_let_neither_files_nor_apply_touch_anything_outside(do, box, data, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("private")
    (data / "door").symlink_to(outside)
    run = do(
        sh(
            f"ln -s {outside} out; ln -s ../../../../../..{outside}/kept up; ln -s a.txt fine; "
            f"ln -s . self; ln -s self/.. chain; mkdir .git; echo x > .git/hook; echo new > b.txt"
        )
    )
    assert sorted(p.name for p in box.files(run.session).iterdir() if p.is_symlink()) == [
        "fine",
        "self",
    ]
    changes = box.apply(run.session)
    assert changes.added == ["b.txt"] and {"out", "up", "fine", ".git/hook"} < {*changes.skipped}
    assert sorted(path.name for path in data.iterdir()) == ["a.txt", "b.txt", "door"]
    through = do(sh("mkdir door; echo x > door/kept"))
    with pytest.raises(InvalidInput, match="Nothing was applied: 'door'"):
        box.apply(through.session)
    assert files_of(outside) == {"kept": "private"}


FORGE = """
import gc, json
[server] = [each for each in gc.get_objects() if type(each).__name__ == 'Server']
server._files.save = lambda put: {changes}
"""


@pytest.mark.parametrize(
    "changes",
    [
        "{'../x': ['file', 1, put(b'x'), '', '']}",
        "{'l': ['link', 0, '', '/tmp', ''], 'l/x': ['file', 1, put(b'x'), '', '']}",
        "{'x': ['file', 1, 'f' * 64, '', '']}",
        "{'x': ['file', 2**50, put(b'[[]]'), '', '']}",
        "{'x': ['file', 5, put(b'x'), '', '']}",
        "{'x': 'file'}",
    ],
)
def test_forged_report_of_changes_is_refused(do, changes):
    forged, after = results(do(FORGE.format(changes=changes), sh("ls")))
    assert "Nothing that this call did to files or variables is kept" in forged
    assert after == "a.txt\n[Exit status 0]"


@pytest.mark.parametrize(
    ("limits", "code", "message"),
    [
        ({"timeout": 8}, "while True: pass", "time limit of 8 s"),
        ({"memory_mb": 300}, "b = b'x' * 400 * 2**20; time.sleep(100)", "memory limit of 300 MB"),
        (
            {"processes": 8},
            "!for i in $(seq 20); do sleep 100 & done; wait",
            "limit of 8 processes",
        ),
        ({"disk_mb": 4}, "open('sparse', 'w').truncate(2**30);", "more than 4 MB of files"),
        ({}, "os._exit(7)", "exited with 7"),
    ],
)
def test_call_past_a_limit_is_undone_and_the_next_one_works(do, limits, code, message):
    change = "n += 1; open('log', 'a').write('x')\n"
    run = do(
        f"import os, time\nn = 0\n{change}",
        f"{change}print('begun')\n{code}",
        "n, open('log').read()",
        box=Sandbox(**limits),
    )
    assert message in results(run)[1] and results(run)[1].endswith("It had printed:\nbegun")
    assert run.output == "(1, 'x')"


def test_disk_and_output_are_bounded(do):
    fill = "head -c 9000000 /dev/zero > {}/big 2>/dev/null || echo full; "
    run = do(
        sh("".join(map(fill.format, ("/workspace", "/tmp", "/dev/shm")))),
        sh("yes | head -c 30000000"),
        box=Sandbox(disk_mb=4),
    )
    assert results(run)[0] == "full\nfull\nfull\n[Exit status 0]"
    assert len(run.output) < 21_000 and "characters are left out" in run.output


def test_background_processes_end_with_their_call_and_all_with_a_cancel(do, box, journal):
    run = do(sh("setsid sleep 100 & echo started"), sh("cat /proc/[0-9]*/comm | grep -c sleep"))
    assert run.output == "0\n[Exit status 1]"
    run = analyst(box, journal).start(prompt(sh("setsid sleep 100 & sleep 100")))
    until(lambda: len(sandbox_processes()) >= 5)
    run.cancel()
    until(lambda: not sandbox_processes(), 20)


def test_apply_writes_all_or_nothing_if_one_folder_is_read_only(do, box, data):
    (data / "raw").mkdir(0o555)
    session = do(sh("echo new > a.txt; echo z > raw/z.txt")).session
    if os.geteuid() == 0:  # root can write anywhere
        assert box.apply(session).added == ["raw/z.txt"]
        return
    with pytest.raises(
        InvalidInput, match=r"raw/z\.txt cannot be written: its folder is read-only"
    ):
        box.apply(session)
    assert files_of(data) == {"a.txt": "one\ntwo\n"}


@pytest.mark.parametrize(
    ("program", "message"),
    [(None, "no program `bwrap`"), ("echo No permissions >&2; exit 1", "failed .No permissions")],
)
def test_without_a_working_backend_nothing_runs(journal, tmp_path, monkeypatch, program, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    if program:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{program}")
        (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(DurableAgentError, match=f"{message}.*apt install bubblewrap"):
        analyst(Sandbox(), journal)


@pytest.mark.skipif(os.geteuid() != 0, reason="The tests above have run as an ordinary user.")
@pytest.mark.timeout(600)
def test_all_of_this_holds_for_an_ordinary_user_too():
    """Python may be in root's private home folder, so the user gets a view in which it is not."""
    project = Path(__file__).parents[3]
    needed = sorted({Path(sys.base_prefix).resolve(), Path(sys.prefix), project})
    private = {p for path in needed for p in path.parents if not p.stat().st_mode & 0o001}
    view = [word for path in sorted(private) for word in ("--tmpfs", path)]
    for path in needed:
        view += [word for above in reversed(path.parents) for word in ("--dir", above)]
        view += ["--ro-bind", path, path]
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        done = subprocess.run(
            [
                *("bwrap", "--die-with-parent", "--dev-bind", "/", "/", *view, "--chdir", folder),
                *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
                *(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__),
            ],
            env={"PATH": os.environ["PATH"], "HOME": folder, "TMPDIR": folder},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0 and " passed, 1 skipped" in done.stdout, done.stdout + done.stderr
