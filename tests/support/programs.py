"""Other processes: scripts that use the package, and plain duckdb."""

import ast
import os
import subprocess
import sys
import textwrap

from support.warm import Warm
from support.world import AGENT, TOOLS


def start_script(source, **variables):
    """With the tools and the agent of `support.world` defined."""
    program = TOOLS + AGENT + textwrap.dedent(source)
    return (subprocess.Popen if "LD_PRELOAD" in variables else Warm)(
        [sys.executable, "-c", program],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_script(source, status=0, **variables):
    """Returns the lines that it printed, less those of its tools."""
    with start_script(source, **variables) as script:
        printed, errors = script.communicate()
    assert script.returncode == status, errors
    return [line for line in printed.splitlines() if not line.startswith("did ")]


def plain_duckdb(journal, query):
    """From a process that has never imported us."""
    code = (
        "import duckdb, sys; print(duckdb.connect(sys.argv[1], True).sql(sys.argv[2]).fetchall())"
    )
    done = subprocess.run([sys.executable, "-c", code, journal, query], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return ast.literal_eval(done.stdout.decode())
