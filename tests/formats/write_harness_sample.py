"""Writes a journal whose harness waits at a gate. Once released, it is never written again.

python tests/formats/write_harness_sample.py
"""

import gzip
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from durable_agent import Agent, Journal
from support.play_harness import Play

here = Path(__file__).resolve().parent
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ["XDG_DATA_HOME"] = folder
    with Journal() as journal:
        coder = Agent("coder", harness=Play(), journal=journal)
        coder.run("use look 1", session="coded")
        coder.run("use pay 2", session="coded")
    (here / "harness-1.duckdb.gz").write_bytes(gzip.compress(journal.path.read_bytes(), mtime=0))
