"""The checkout's own virtual environment, `.venv`, made and filled when it is out of date."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
PREBUILT = ROOT / "labextension" / "prebuilt"


def run(*command: str, cwd: Path = ROOT) -> None:
    """Run a command with the environment first on PATH, and exit as it does if it fails."""
    print("$", *command, flush=True)
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process compiles everything anew
    with subprocess.Popen(command, cwd=cwd, env=environment) as process:
        while process.returncode is None:
            try:
                process.wait()
            except KeyboardInterrupt:
                continue  # the command gets Ctrl-C too, and decides what it means
    if process.returncode:
        sys.exit(process.returncode)


def prepare(extra: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("durable-agent needs Python 3.11 or later. Run this command with one.")
    stamp = VENV / f"installed-{extra}"
    # Even an editable install copies the extension. Its package.json names the build by a hash.
    inputs = [ROOT / "pyproject.toml", PREBUILT / "package.json"]
    wanted = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    run(sys.executable, "-m", "venv", str(VENV))
    # Most modules are never imported, and the others are compiled when they are.
    options = ["-q", "--disable-pip-version-check", "--no-compile"]
    run(PYTHON, "-m", "pip", "install", *options, "-e", f".[{extra}]")
    stamp.write_text(wanted)
