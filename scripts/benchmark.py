"""Set up `.venv`, and measure durable-agent beside its peers. See --help for the arguments."""

import sys

from environment import PYTHON, TESTED_LOCK, prepare, run

prepare("dev", TESTED_LOCK)
run(PYTHON, "-m", "benchmarks", *sys.argv[1:])
