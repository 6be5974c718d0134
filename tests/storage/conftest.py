import shutil

import pytest

from durable_agent._client import engines


@pytest.fixture
def kill(desk):
    """Leaves the desk's journal as SIGKILL would, with its WAL beside it."""

    def abandon():
        engines.engine_for(desk.journal.path).abandon()
        return desk.journal.path

    return abandon


@pytest.fixture
def elsewhere(tmp_path):
    """Copies files to a new folder, and gives the first one's path there."""

    def copy(*paths):
        folder = tmp_path / f"copy-{len(list(tmp_path.glob('copy-*')))}"
        folder.mkdir()
        return next(iter([folder / shutil.copy(path, folder) for path in paths]))

    return copy
