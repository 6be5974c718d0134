"""The clock, the limits and the log that a test's engines are given."""

import time
from pathlib import Path

from durable_agent._client.engines import DEFAULTS
from durable_agent._runtime.settings import Limits, Settings
from durable_agent._storage.address import Url
from durable_agent._storage.backends import log_for
from durable_agent._storage.duckdb.file_log import FileLog


def engine_of(handle):
    """The engine behind a journal, a session, a run or a step."""
    return handle.__ref__.client._engine


class Given:
    """A test may change any of these at any time."""

    def __init__(self):
        self.limits = Limits()
        self.skipped = 0
        """How many seconds the clock is ahead."""
        self.append = lambda real, log, *arguments: real(*arguments)
        self.open = lambda real, log, *arguments, **options: real(*arguments, **options)
        self.settings = Settings(DEFAULTS.features, self._clock, self.limits, self._make_log)

    def _clock(self):
        return time.time() + self.skipped

    def _make_log(self, address):
        if isinstance(address, Url):
            from durable_agent._storage.postgres.log import PostgresLog as Real
        elif isinstance(address, Path):
            Real = FileLog
        else:
            return log_for(address)
        given = self

        class GivenLog(Real):
            def append(self, *arguments):
                return given.append(super().append, self, *arguments)

            def open(self, *arguments, **options):
                return given.open(super().open, self, *arguments, **options)

        return GivenLog(address)
