"""Decides whether this process may run a session or change a document."""

from collections.abc import Callable, Collection

from .._core.actions import Fate
from .._core.documents import Key
from .._core.state import Run, SessionState
from .event_cache import EventCache


class Coordinator:
    """Decides which process runs a session. The defaults are right for a process that is alone.

    `LocalCoordinator` is for a file, and `_cluster` has those for kernels and workers on a server.
    """

    has_workers = False
    """Whether runs can be handed over to workers."""
    has_senders_values = True
    """Whether this process has the variables and the agents of the code that sent its runs."""

    needs_new_events = False
    """Whether to read other processes' events even when no run is driven or watched."""

    def __init__(self, cache: EventCache) -> None:
        self._cache = cache

    # Who runs what.

    def takes(self, session: str, asked_for: Run | None) -> bool:
        """Whether to drive a session. `asked_for` is a run that a person wants to continue."""
        return not self._cache.log.is_read_only

    def hand_over(self, state: SessionState, run: Run) -> None:
        """Hand the run over to the workers, if this journal can have workers."""

    def is_own(self, state: SessionState, run: Run) -> bool:
        """Whether a command about all runs includes this run."""
        return state.id not in self._cache.catalog.moves.gone

    def may_take_up(self, state: SessionState, run: Run) -> bool:
        """Whether this process may resume the run without being asked."""
        return self.is_own(state, run) and not self._cache.log.is_read_only

    def may_step(self, state: SessionState) -> bool:
        """Whether this process may plan and act on the session now."""
        return True

    def keeps(self, state: SessionState) -> bool:
        """Whether to keep driving a session, even if `may_step` is false for now."""
        return True

    def is_elsewhere(self, state: SessionState) -> bool:
        """Whether another process is running the session, or a worker will run it."""
        return False

    def is_held_elsewhere(self, session: str) -> bool:
        """Whether another process may have running calls in the session."""
        return False

    def is_with_a_worker(self, state: SessionState) -> bool:
        """Whether a worker has the session's lease.

        A worker releases it once the session is idle.
        """
        return False

    def rests(self, state: SessionState, run: Run) -> bool:
        """Whether the run counts as idle, because the job queue will wake it in its turn."""
        return False

    def must_finish(self, state: SessionState, run: Run) -> bool:
        """Whether the run may still start calls while this process shuts down."""
        return False

    def fate(self, session: str, epoch: int) -> Fate:
        """Whether the process that last worked on the session is alive, has exited or has died."""
        return self._cache.fate(epoch)

    # Documents.

    def may_change(self, session: str, keys: Collection[Key]) -> bool:
        """Whether the session may change these documents now. If not, it is woken when it may."""
        return True

    def wait_for_document(self, key: Key) -> None:
        """Wait until this process may edit the document.

        Called on the user's thread, which already has this process's own lock on the document.
        """

    def require_document(self, key: Key) -> None:
        """Raise if another process may have changed the document since `wait_for_document`."""

    # On the commit loop.

    def on_new_events(self, everything: bool) -> None:
        """React to other processes' events.

        `everything` means that any session may have changed.
        """

    def set_home(self, find: Callable[[], str]) -> None:
        """Learn which notebook or script this is, if the journal is shared by several."""

    def on_watch(self) -> None:
        """Called when a caller starts to wait for changes or to watch them."""

    def sign_off(self) -> None:
        """Called while this process prepares its last commit."""

    def settle(self) -> None:
        """Add the coordinator's own events and queue messages to the current commit."""
