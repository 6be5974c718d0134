"""`Queued`: something that has been said to a session, and waits its turn."""

from dataclasses import dataclass, field

from .._features.sessions import session_commands
from .._runtime.engine import Engine


@dataclass(frozen=True)
class Queued:
    kind: str
    """`prompt`, `steer` or `reset`."""
    text: str
    _id: str = field(repr=False)
    _engine: Engine = field(repr=False)
    _session: str = field(repr=False)

    def withdraw(self) -> None:
        """Take it back. Raises `InvalidInput` if its turn has come meanwhile."""
        engine = self._engine
        engine.loop.call(
            lambda: session_commands.withdraw(
                engine, engine.ledger.state_of(self._session), self._id
            )
        )
