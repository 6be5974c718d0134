"""Set up `.venv`, and run the checks and the tests.

With --quick, only the fast tests of the core.
Other arguments go to pytest.
"""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from environment import PREBUILT, PROGRAMS, PYTHON, ROOT, prepare, run

BUILT = [ROOT / "kernel_ext" / "durable_agent" / "_notebook" / "static", PREBUILT]
QUICK = ["guarantees", "runs", "tools", "forks", "steering", "sql", "setup_cells", "public_surface"]


def check_python() -> None:
    run(PYTHON, "-m", "ruff", "check")
    run(PYTHON, "-m", "ruff", "format", "--check")
    run(PYTHON, "-m", "mypy")
    run(str(PROGRAMS / "lint-imports"))


def built_files() -> dict[str, bytes]:
    files = (path for folder in BUILT for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(ROOT)): path.read_bytes() for path in files}


def npm(*arguments: str, folder: str = "labextension") -> None:
    run(shutil.which("npm") or "", "--no-update-notifier", *arguments, cwd=ROOT / folder)


def install_reference_servers() -> None:
    if shutil.which("npm"):
        npm("ci", "--no-audit", "--no-fund", "--ignore-scripts", folder="tests/reference_servers")


def lint_front_end() -> None:
    if shutil.which("npm"):
        npm("ci", "--no-audit", "--no-fund")
        npm("run", "check")


def check_build() -> None:
    if shutil.which("npm") is None:
        if os.environ.get("CI"):
            sys.exit("Node is missing, and CI must check the TypeScript. Install Node 20 or later.")
        print("Node is missing, so the TypeScript is not checked. The tests use its built form.")
        return
    before = built_files()
    npm("run", "build")
    if stale := sorted({name for name, _ in before.items() ^ built_files().items()}):
        sys.exit(f"The build was stale, and has been made anew. Commit it: {', '.join(stale)}")


def install_postgres() -> None:
    """The tests start a server of their own, so they need only its programs."""
    if shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return
    if shutil.which("apt-get") is None:
        sys.exit("The tests need PostgreSQL's programs. Install it, and put `initdb` on the PATH.")
    as_root = ["sudo"] * (os.geteuid() != 0)
    run(*as_root, "apt-get", "update", "-qq")
    run(*as_root, "apt-get", "install", "-y", "-qq", "--no-install-recommends", "postgresql")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def main(arguments: list[str]) -> None:
    if "--quick" in arguments:
        prepare("dev")
        files = [f"tests/test_{name}.py" for name in QUICK] + ["tests/workflows/test_tasks.py"]
        arguments = ["-m", "not slow", *files, *(word for word in arguments if word != "--quick")]
    else:
        beside = ThreadPoolExecutor()
        front_end = beside.submit(lint_front_end)
        servers = beside.submit(install_reference_servers)
        prepare("dev")
        harnesses = beside.submit(run, PYTHON, "-m", "support.rigs", cwd=ROOT / "tests")
        peers = beside.submit(run, PYTHON, "-m", "benchmarks.bench")
        check_python()
        front_end.result()
        check_build()
        peers.result()
        servers.result()
        install_postgres()
        if not any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))):
            run(PYTHON, "-m", "playwright", "install", "--with-deps", "chromium")
        harnesses.result()
    workers = str(min(usable_cores() + 1, 8))  # one more, since tests often wait
    run(PYTHON, "-m", "pytest", "-n", workers, "--dist", "worksteal", *arguments)


main(sys.argv[1:])
