"""Set up `.venv`, and measure durable-agent beside its peers. See --help for the arguments."""

import sys

from environment import PYTHON, prepare, run

prepare("dev")
run(PYTHON, "-m", "benchmarks", *sys.argv[1:])
