"""A simulated process on a throwaway journal, for crash tests, replays, checks and lessons."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._api.journal import journal_on
from .._client import Client
from .._client.engines import DEFAULTS, make_engine
from .._runtime.settings import Settings
from .._storage.address import Address
from .._storage.log import Log
from .._storage.rows import Row

Append = Callable[[], None]
AroundCommit = Callable[[Sequence[Row], Append], None]
"""Called with a commit's rows, and with the function that stores them. It may raise."""


class ScratchProcess:
    """An engine that shares nothing with any other except its journal, and that can be killed."""

    def __init__(
        self, address: Address, settings: Settings = DEFAULTS, *, is_throwaway: bool = True
    ) -> None:
        """A throwaway journal has no spans, no armed crashes, no inputs and no back-off."""
        self.around_commit: AroundCommit = lambda rows, append: append()

        def make_log(address: Address) -> Log:
            log = settings.make_log(address)
            log.is_scratch, append = is_throwaway, log.append

            def guarded(rows: Sequence[Row], *conditions: Any) -> None:
                self.around_commit(rows, lambda: append(rows, *conditions))

            log.append = guarded  # type: ignore[method-assign]
            return log

        self.engine = make_engine(address, replace(settings, make_log=make_log))
        self.client = Client(self.engine)
        self.journal = journal_on(self.client)

    def die(self) -> None:
        """Leave the journal as a kill would. A process that is already dead is left alone."""
        if not self.engine.loop.is_shut:
            self.engine.abandon()
