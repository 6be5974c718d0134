"""Writes an export, and what the API shows of it, for later releases.

    python tests/formats/write_export.py

Run it once for each new version. A sample that has been released is never written again.
"""

import gzip
import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from durable_agent import Journal
from durable_agent._transfer.json_lines import VERSION
from support.eventful import Shop, seen

here = Path(__file__).resolve().parent
with tempfile.TemporaryDirectory() as folder:
    os.environ["XDG_DATA_HOME"] = folder
    with Journal(Path(folder, "sample.duckdb")) as journal:
        shop = Shop(journal)
        talk = shop.talk()
        session = talk.fork(len(talk.steps), name="sample")
        shop.boss().run("use look k", session=session)
        shop.guarded().run("use look gold use look silver", session=session)
        order = shop.fulfil.run("7", session=session)
        session.signal("review", {"text": "late"})
        order.wait().rollback()
        session.export(here / f"export-{VERSION}.jsonl")
        shown = json.dumps(seen(session, requests=False)).encode()
        (here / f"export-{VERSION}.json.gz").write_bytes(gzip.compress(shown, mtime=0))
