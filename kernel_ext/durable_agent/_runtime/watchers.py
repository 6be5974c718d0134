"""Lets other threads watch a journal's changes, and wait for a condition on its state."""

from collections.abc import Callable
from concurrent.futures import Future

from .._core.errors import JournalError
from .commit_loop import CommitLoop, result_of
from .event_cache import EventCache, NotLoaded
from .transaction import catch_up_observers

POLL = 0.25

Listener = Callable[[], None]


class Watchers:
    def __init__(
        self,
        cache: EventCache,
        loop: CommitLoop,
        wants_new_events: Callable[[], bool],
        on_watch: Callable[[], None],
    ) -> None:
        self._cache, self._loop = cache, loop
        self._wants_new_events, self._on_watch = wants_new_events, on_watch
        self.listeners: dict[str | None, list[Listener]] = {}
        """By session. Those under None watch the whole journal."""
        self._live: dict[str | None, list[Listener]] = {}
        self._polling = False
        self._waits: set[Future[None]] = set()

    def refresh(self) -> None:
        """Notify live watchers. The code that a run lacks can change without any event."""
        with self._loop.lock:
            for session in list(self._live):
                self.on_activity(session or "")

    def on_activity(self, session: str) -> None:
        for key in (session, *self._cache.catalog.owners(session)):
            for listener in tuple(self._live.get(key, ())):
                listener()

    def on_change(self, streams: set[str] | None) -> None:
        for key in list(self.listeners) if streams is None else [None, *streams]:
            for listener in tuple(self.listeners.get(key, ())):
                listener()

    def watch(self, session: str | None, listener: Listener, *, live: bool = False) -> Listener:
        """Call `listener` after each change. Returns a function that stops the calls.

        The listener must be quick. With `live`, streamed text also counts as a change.
        """
        tables = [self.listeners, self._live] if live else [self.listeners]

        def stop() -> None:
            with self._loop.lock:
                for table in tables:
                    listeners = table.get(session, [])
                    if listener in listeners:
                        listeners.remove(listener)
                    if not listeners:
                        table.pop(session, None)

        with self._loop.lock:
            for table in tables:
                table.setdefault(session, []).append(listener)
            self.keep_polling()
            self._on_watch()
        return stop

    def when(self, session: str | None, ready: Callable[[], bool]) -> Future[None]:
        """A future that completes once `ready()` is true of committed state. Cancel it to stop."""
        future: Future[None] = Future()

        def load() -> None:
            # So that `check` runs on the loop, which can read the file.
            self._cache.touched.add(session or "")
            if session:
                self._cache.state_of(session)

        def check() -> None:
            try:
                if not self._cache.loaded:
                    if self._loop.trouble:
                        raise self._loop.trouble
                    raise NotLoaded
                if ready() and not future.done():
                    future.set_result(None)
            except NotLoaded:
                self._loop.post(load)
            except Exception as error:
                if not future.done():
                    future.set_exception(error)

        stop = self.watch(session, check)
        future.add_done_callback(lambda _: stop())
        future.add_done_callback(self._waits.discard)
        with self._loop.lock:
            self._waits.add(future)
            if self._cache.current:
                check()
            else:
                self._loop.post(lambda: self._cache.touched.add(session or ""))
        return future

    def wait_for(
        self, session: str | None, ready: Callable[[], bool], timeout: float | None = None
    ) -> bool:
        future = self.when(session, ready)
        try:
            result_of(future, timeout)
        except TimeoutError:
            return False
        finally:
            with self._loop.lock:
                future.cancel()
        catch_up_observers()
        return True

    def keep_polling(self) -> None:
        if not self._polling:
            self._polling = True
            self._loop.later(POLL, self._poll)

    def _poll(self) -> None:
        """Notice what other processes write, such as an approval, without holding the file."""
        self._polling = False
        if self._wants_new_events():
            self.keep_polling()
            if not self._cache.current and not self._loop.has_stalled_work:
                self._loop.post(lambda: None)

    def end_waits(self, why: JournalError) -> None:
        """Fail every wait, because the loop has stopped and its timers are gone."""
        self._polling = False
        for future in list(self._waits):
            if not future.done():
                future.set_exception(why)
