import threading

import pytest


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """The core is pure, so its tests get no model server, and may start no thread."""
    monkeypatch.setattr(threading.Thread, "start", lambda self: pytest.fail("A thread started."))
