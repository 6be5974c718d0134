"""`Queued`: an entry of `Session.queued`."""

from dataclasses import dataclass, field

from .._features.sessions import session_commands
from .._runtime.engine import Engine


@dataclass(frozen=True)
class Queued:
    """A prompt, a steering message or a reset that is waiting in a session's queue."""

    kind: str
    """`prompt`, `steer` or `reset`."""
    text: str
    _id: str = field(repr=False)
    _engine: Engine = field(repr=False)
    _session: str = field(repr=False)

    def withdraw(self) -> None:
        """Remove this entry from the queue. Raises `InvalidInput` if it is no longer queued."""
        engine = self._engine
        engine.loop.call(
            lambda: session_commands.withdraw(
                engine, engine.ledger.state_of(self._session), self._id
            )
        )
