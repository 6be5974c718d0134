"""Set up `.venv`, and run the checks and the tests.

With --quick, only the tests that start no kernel, browser or environment.
Other arguments go to pytest.
"""

import os
import shutil
import sys

from environment import PREBUILT, PROGRAMS, PYTHON, ROOT, prepare, run

BUILT = [ROOT / "kernel_ext" / "durable_agent" / "_notebook" / "static", PREBUILT]


def check_python() -> None:
    run(PYTHON, "-m", "ruff", "check")
    run(PYTHON, "-m", "ruff", "format", "--check")
    run(PYTHON, "-m", "mypy")
    run(str(PROGRAMS / "lint-imports"))


def built_files() -> dict[str, bytes]:
    files = (path for folder in BUILT for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(ROOT)): path.read_bytes() for path in files}


def check_front_end() -> None:
    npm = shutil.which("npm")
    if npm is None:
        if os.environ.get("CI"):
            sys.exit("Node is missing, and CI must check the TypeScript. Install Node 20 or later.")
        print("Node is missing, so the TypeScript is not checked. The tests use its built form.")
        return
    before = built_files()
    for arguments in (["ci", "--no-audit", "--no-fund"], ["run", "check"], ["run", "build"]):
        run(npm, "--no-update-notifier", *arguments, cwd=ROOT / "labextension")
    if stale := sorted({name for name, _ in before.items() ^ built_files().items()}):
        sys.exit(f"The build was stale, and has been made anew. Commit it: {', '.join(stale)}")


def main(arguments: list[str]) -> None:
    prepare("dev")
    if "--quick" in arguments:
        arguments = ["-m", "not slow", *(word for word in arguments if word != "--quick")]
    else:
        check_python()
        check_front_end()
        if not any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))):
            run(PYTHON, "-m", "playwright", "install", "--with-deps", "chromium")
    run(PYTHON, "-m", "pytest", "-n", "auto", "--dist", "worksteal", *arguments)


main(sys.argv[1:])
