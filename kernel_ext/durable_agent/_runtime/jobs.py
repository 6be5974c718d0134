"""Questions that take the user's code to answer. They are asked off the commit loop."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _threads
from .._core.state import Run, SessionState

if TYPE_CHECKING:
    from .engine import Engine

T = TypeVar("T")


@dataclass(eq=False)
class _Job:
    basis: object
    """What its answer holds for."""
    answer: Any = None


class Jobs:
    """A session is woken when one of its jobs ends. Nothing here is stored."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._jobs: dict[str, dict[str, _Job]] = {}
        """By session, and then by the id of a step or a run."""

    def __bool__(self) -> bool:
        return any(map(self.outstanding, list(self._jobs)))

    def outstanding(self, session: str) -> bool:
        jobs = self._jobs.get(session)
        return bool(jobs) and any(job.answer is None for job in (jobs or {}).values())

    def forget(self, session: str, *, but: str | None = None) -> None:
        if kept := self._jobs.pop(session, {}).get(but or ""):
            self._jobs[session] = {but or "": kept}

    def latest(self, session: str, key: str) -> Any:
        job = self._jobs.get(session, {}).get(key)
        return job and job.answer

    def answer(self, session: str, key: str, basis: object) -> Any:
        """None until a job for this state has ended."""
        job = self._jobs.get(session, {}).get(key)
        return job.answer if job and job.basis == basis else None

    def start(
        self,
        state: SessionState,
        run: Run,
        key: str,
        basis: object,
        work: Callable[[], Callable[[], Any]],
    ) -> None:
        """`work` must not raise. What it returns is called on the commit loop, for the answer."""
        engine, jobs = self._engine, self._jobs.setdefault(state.id, {})
        if key in jobs and (jobs[key].basis == basis or jobs[key].answer is None):
            return
        job = jobs[key] = _Job(basis)

        def take(answer: Callable[[], Any]) -> None:
            job.answer = answer()
            engine.ledger.touched.add(state.id)
            engine.scheduler.wake(state.id)

        def in_a_thread() -> None:
            answer = work()
            engine.loop.post(lambda: take(answer))

        _threads.spawn(in_a_thread, engine.scheduler.bindings.context_of(state, run))

    def outcome(
        self, state: SessionState, run: Run, key: str, basis: object, function: Callable[[], T]
    ) -> Future[T] | None:
        """What the function returned or raised. Until it has, None, and it is started."""

        def work() -> Callable[[], Future[T]]:
            done = _threads.outcome_of(function)
            return lambda: done

        self.start(state, run, key, basis, work)
        found: Future[T] | None = self.answer(state.id, key, basis)
        return found
