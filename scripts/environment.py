"""The checkout's own virtual environments, made and filled when they are out of date."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OLDEST_PYTHON = (3, 11)
BIN = "Scripts" if os.name == "nt" else "bin"
VENV = ROOT / ".venv"
PROGRAMS = VENV / BIN
PYTHON = str(PROGRAMS / "python")
TESTED_LOCK = ROOT / "scripts" / "locks" / "tested.txt"
LOWEST_LOCK = ROOT / "scripts" / "locks" / "lowest.txt"
PREBUILT = ROOT / "labextension" / "prebuilt"


def run(*command: str, cwd: Path = ROOT, venv: Path = VENV) -> None:
    """Run a command with the environment first on PATH, and exit as it does if it fails."""
    print("$", *command, flush=True)
    path = os.pathsep.join([str(venv / BIN), os.environ.get("PATH", "")])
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


def prepare(extra: str, lock: Path | None = None, venv: Path = VENV) -> None:
    """Install the checkout with these extras, at the versions in `lock` if there is one."""
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("durable-agent needs Python 3.11 or later. Run this command with one.")
    stamp = venv / f"installed-{extra}"
    # Even an editable install copies the extension. Its package.json names the build by a hash.
    inputs = [ROOT / "pyproject.toml", PREBUILT / "package.json"]
    # Most modules are never imported, and the others are compiled when they are.
    options = ["-q", "--disable-pip-version-check", "--no-compile"]
    if lock:
        inputs.append(lock)
        options += ["--constraint", str(lock)]
    wanted = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    run(sys.executable, "-m", "venv", str(venv))
    run(str(venv / BIN / "python"), "-m", "pip", "install", *options, "-e", f".[{extra}]")
    stamp.write_text(wanted)
