"""Runs the user's code on background threads when planning needs a result from that code."""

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
    """The state that the answer is valid for."""
    answer: Any = None


class Jobs:
    """The jobs of all sessions, in memory only. A session is woken when one of its jobs ends."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._jobs: dict[str, dict[str, _Job]] = {}
        """The jobs by session, and then by a key that contains the id of a step or a run."""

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
        """The job's answer, or None until a job with this `basis` has ended."""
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
        """Run `work` on a thread, unless the key's job is still running or has the same `basis`.

        `work` must not raise. It returns a function, which the commit loop calls to get the answer.
        """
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
        """A future with the function's result or error, or None until the function has finished.

        The function is started if necessary.
        """

        def work() -> Callable[[], Future[T]]:
            done = _threads.outcome_of(function)
            return lambda: done

        self.start(state, run, key, basis, work)
        found: Future[T] | None = self.answer(state.id, key, basis)
        return found
