"""The coordinator of a journal that only one process can use at a time, such as a file."""

from . import quarantine
from .coordinator import Coordinator
from .engine import Engine


class LocalCoordinator(Coordinator):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.cache)
        self._engine = engine

    def on_new_events(self, everything: bool) -> None:
        quarantine.pause_if_in_doubt(self._engine.transaction)
        for feature in self._engine.features:
            feature.on_takeover(self._cache.touched)
        self._engine.wake_all()
