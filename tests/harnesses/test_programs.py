"""Each real program's tests, run where it can reach no network, setting or login of the user's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import rigs, sealed

pytestmark = pytest.mark.slow

SEALED = Path(__file__).with_name("sealed")
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
CAPTURED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


@pytest.fixture(scope="module")
def namespace():
    missing = pytest.fail if os.environ.get("CI") else pytest.skip
    if shutil.which("unshare") is None:
        missing("These programs run only in a network namespace, which needs Linux's `unshare`.")
    if (tried := sealed.run(["true"], **CAPTURED)).returncode:
        missing(f"`unshare` cannot make a network namespace here: {tried.stdout}")


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", rigs.NAMES)
def test_program_keeps_the_guarantees(name, namespace, tmp_path):
    rigs.load(name).install()
    files = [SEALED / "test_scenarios.py", *SEALED.glob(f"test_{name}*.py")]
    options = ["-k", name, "--basetemp", tmp_path / "sealed"]
    done = sealed.run([*PYTEST, *files, *options], **CAPTURED)
    if done.returncode:
        pytest.fail(done.stdout, pytrace=False)


def test_sealed_tests_refuse_to_run_in_the_open():
    done = subprocess.run([*PYTEST, "--collect-only", SEALED], **CAPTURED)
    assert done.returncode
    assert "tests/support/sealed.py" in done.stdout
