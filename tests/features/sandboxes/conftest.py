import pytest

from durable_agent.tools import Sandbox
from support.sandboxes import analyst, prompt


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a.txt").write_text("one\ntwo\n")
    return folder


@pytest.fixture
def box(data):
    return Sandbox(files="data")


@pytest.fixture
def do(journal, box):
    """Run an agent that makes these calls."""
    return lambda *turns, box=box, **options: analyst(box, journal).run(prompt(*turns), **options)
