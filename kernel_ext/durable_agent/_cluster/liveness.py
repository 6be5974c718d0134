"""Detects which processes of a shared journal are gone.

A wrong guess is safe, because the server refuses the commits of a process that is declared lost.
"""

import time

from .._runtime import identity
from .shared_state import SharedCache

LOOK_AGAIN = 0.2
"""Seconds between two checks of whether a process on this machine still exists."""


class Liveness:
    def __init__(self, cache: SharedCache) -> None:
        self._cache, self._log = cache, cache.log
        self._silent: set[int] = set()
        self._neighbours: dict[int, tuple[float, bool]] = {}
        """For each process on this machine: when it was last checked, and whether it was gone."""

    def listen(self) -> None:
        """Read the heartbeats of this process and of every process that has a lease."""
        catalog, silences = self._cache.catalog, self._log.silences()
        holding = {epoch for epoch, keys in catalog.leases.of_process.items() if keys}
        self._silent = set()
        for epoch in holding | {*filter(None, [self._cache.epoch])}:
            presence = catalog.processes[epoch].started.presence
            silence = silences.get(presence.beat or 0) if presence else None
            # After an outage, other processes need as long to reconnect as this one did.
            can_judge = self._log.heartbeat.is_steady and epoch != self._cache.epoch
            if silence is None or (can_judge and presence and silence > presence.silence):
                self._silent.add(epoch)
        self._neighbours = {n: seen for n, seen in self._neighbours.items() if n in holding}

    def is_gone(self, epoch: int) -> bool:
        process = self._cache.catalog.processes[epoch]
        if process.lost or process.exited or epoch in self._silent:
            return True
        presence = process.started.presence
        if epoch == self._cache.epoch or not presence or presence.machine != identity.machine():
            return False
        looked, gone = self._neighbours.get(epoch, (-LOOK_AGAIN, False))
        if not gone and time.monotonic() - looked >= LOOK_AGAIN:
            # The start time is not compared, because it appears to change when the clock is set.
            gone = not identity.exists(process.started.pid)
            self._neighbours[epoch] = (time.monotonic(), gone)
        return gone
