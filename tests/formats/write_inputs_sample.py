"""Writes a journal with recorded inputs and a redone run. Once released, it is never rewritten.

python tests/formats/write_inputs_sample.py
"""

import gzip
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from durable_agent import Journal
from support import till

here = Path(__file__).resolve().parent
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ["XDG_DATA_HOME"] = folder
    with Journal() as journal:
        agent = till.agent(journal)
        agent.map([till.PROMPT]).wait()
        till.PRICES["tea"] = 3
        agent.map([till.PROMPT], on_change="rerun").wait()
    (here / "inputs-1.duckdb.gz").write_bytes(gzip.compress(journal.path.read_bytes(), mtime=0))
