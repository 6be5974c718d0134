"""Writes sandbox-1.duckdb.gz: a session whose sandbox has files and variables, and was applied.

    cd tests/formats && python -c "import write_sandbox_sample"

It is imported, so that the journal records no path of a script.

A sample that has been released is never written again.
"""

import gzip
import os
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
from durable_agent import Journal  # noqa: E402
from durable_agent._inputs.ownership import Project  # noqa: E402
from durable_agent.tools import Sandbox  # noqa: E402
from support.sandboxes import analyst, prompt  # noqa: E402

CODE = """
import json
def double(): return 2 * n
same = items = [1]
for number in range(100): open(f'{number}.txt', 'w').write(str(number))
open('large', 'w').write('x' * 300_000)
"""

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    Project.folder = Path.cwd()
    Path("data").mkdir()
    box = Sandbox(files="data", variables={"n": 21})
    with Journal("sample.duckdb") as journal:
        box.apply(analyst(box, journal).run(prompt(CODE), session="boxed").session)
    packed = gzip.compress(Path("sample.duckdb").read_bytes(), mtime=0)
    (HERE / "sandbox-1.duckdb.gz").write_bytes(packed)
