"""Whether this process is the one to run a session. With a file, whoever has it is alone."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from .._core.actions import Fate
from .._core.state import Run, SessionState
from .._features.documents.documents import Key
from . import quarantine

if TYPE_CHECKING:
    from .engine import Engine


class Coordinator:
    """`LeaseCoordinator` gives the answers where several processes work at once."""

    needs_news = False
    """Even when no run is driven or watched."""

    def __init__(self, engine: "Engine") -> None:
        self._engine, self._ledger = engine, engine.ledger

    # Who runs what.

    def claims(self, session: str, asked_for: Run | None) -> bool:
        """Whether to drive a session. `asked_for` is a run that a person wants to go on."""
        return not self._ledger.log.is_read_only

    def hand_over(self, state: SessionState, run: Run) -> None:
        """Leave it to the workers, if there can be any."""

    def is_own(self, state: SessionState, run: Run) -> bool:
        """Whether a command about all runs covers this one."""
        return state.id not in self._ledger.catalog.moves.gone

    def may_take_up(self, state: SessionState, run: Run) -> bool:
        """Whether it may go on here with nobody asking."""
        return self.is_own(state, run) and not self._ledger.log.is_read_only

    def may_step(self, state: SessionState) -> bool:
        return True

    def keeps(self, state: SessionState) -> bool:
        """Whether a session that may not be stepped now is to be looked at again."""
        return True

    def is_elsewhere(self, state: SessionState) -> bool:
        """Whether it goes on without this process."""
        return False

    def is_held_elsewhere(self, session: str) -> bool:
        """Whether another process may have calls of it in flight."""
        return False

    def is_with_a_worker(self, state: SessionState) -> bool:
        """A worker lets go of a session as soon as that has nothing to do."""
        return False

    def rests(self, state: SessionState, run: Run) -> bool:
        """Whether the queue will say when the run's turn has come."""
        return False

    def fate(self, session: str, epoch: int) -> Fate:
        """What became of the process that last worked on it."""
        return self._ledger.fate(epoch)

    # Documents.

    def may_change(self, session: str, keys: Collection[Key]) -> bool:
        """If not, the session is woken when it may."""
        return True

    def wait_for_document(self, key: Key) -> None:
        """On the user's thread, which has this process's own lock on the document."""

    def require_document(self, key: Key) -> None:
        """Raises if another process may have changed it since `wait_for_document`."""

    # On the commit loop.

    def on_news(self, everything: bool) -> None:
        scheduler = self._engine.scheduler
        quarantine.pause_if_in_doubt(self._ledger)
        for session in self._ledger.touched:
            scheduler.workflow_runner.drop(session)  # another process may have made its next steps
        scheduler.batches.forget()
        scheduler.wake_all()

    def on_watch(self) -> None:
        """Somebody has begun to wait or to watch."""

    def sign_off(self) -> None:
        """The commit that is being made is this process's last."""

    def settle(self) -> None:
        """Add to the commit that is being made."""
