"""What any release has exported loads, whole, in this one."""

import gzip
import json
from pathlib import Path

import pytest

from durable_agent._transfer.json_lines import VERSION
from support.eventful import seen


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_sample_export_loads_the_same(version, journal):
    path = Path(__file__).with_name(f"export-{version}.jsonl")
    expected = json.loads(gzip.decompress(path.with_suffix(".json.gz").read_bytes()))
    assert seen(journal.load(path), requests=False) == expected
