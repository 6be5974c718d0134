import pytest

from durable_agent import Journal
from support.eventful import Shop


@pytest.fixture
def shop(journal):
    return Shop(journal)


@pytest.fixture
def other(tmp_path):
    return Journal(tmp_path / "other.duckdb")
