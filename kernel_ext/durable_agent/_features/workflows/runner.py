"""The commit loop's side of workflows: which functions run, and what each has asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ... import _threads
from ..._core.progress import Missing, Progress
from ..._core.state import Flow, Run, SessionState
from ..._runtime.agents import Definition, Program
from ..inputs.input_records import CallRecord
from .instance import WorkflowInstance

if TYPE_CHECKING:
    from ..._runtime.engine import Engine

MOST_STARTING = 32
"""So that thousands of runs that wake together do not take a thread each."""
SLOW_START = 1.0
LONG = 50
LINGER = 2.0
"""A function with LONG steps behind it keeps its thread this long, in case the wait is short."""


@dataclass(eq=False)
class _Pass:
    """It outlives its thread: until there is another outcome, what it found still holds."""

    session: str
    flow: Flow
    replay: WorkflowInstance = field(init=False)
    progress: Progress | None = None
    told: int = 0
    taken: int = 0
    breathing: bool = False
    suspended: bool = False
    lingering: int | None = None


class WorkflowRunner:
    def __init__(self, engine: "Engine", wake: Callable[[str], None]) -> None:
        self._engine, self._ledger, self._loop = engine, engine.ledger, engine.loop
        self._wake = wake
        self._passes: dict[str, _Pass] = {}
        self._starting: set[_Pass] = set()
        self._queue: dict[str, None] = {}

    def _of(self, state: SessionState, run: Run) -> _Pass | None:
        found = self._passes.get(state.id)
        return found if found and found.flow is run.flow else None

    def start(self, state: SessionState, run: Run, agent: Definition) -> None:
        if self._of(state, run) or run.flow is None or agent.program is None:
            return
        self.drop(state.id)
        if len(self._starting) >= MOST_STARTING:
            self._queue[state.id] = None
            return
        flow, upto = run.flow, run.rollback_seq or state.seq + 1
        new = self._passes[state.id] = _Pass(state.id, flow, told=len(flow.ended))

        def publish(news: Progress, taken: int, breathing: bool) -> None:
            self._loop.post(lambda: self._take_in(new, news, taken, breathing))

        record = CallRecord(self._engine, state.id, run.id, None)
        history = self._engine.scheduler.inputs.history(state, run)
        new.replay = WorkflowInstance(agent.program, run.prompt, publish, self._engine)
        new.replay.load(flow.steps, history.of_lap() if history else {})
        new.replay.record_with(record, agent.dependencies)
        new.replay.deliver([step for step in flow.ended if (step.ended_seq or 0) < upto])
        self._starting.add(new)
        context = self._engine.scheduler.bindings.context_of(state, run)
        self._ledger.after_commit(lambda: _threads.spawn(new.replay.run, context))
        self._ledger.on_rollback(lambda: self.drop(state.id))
        self._loop.later(SLOW_START, lambda: self._is_slow(new))

    def _is_slow(self, slow: _Pass) -> None:
        if slow in self._starting:
            self._loop.post(lambda: self._has_started(slow))

    def _has_started(self, started: _Pass) -> None:
        self._starting.discard(started)

    def admit(self) -> bool:
        """Wake the next run that waits for its turn to start. Returns whether there was one."""
        if not self._queue or len(self._starting) >= MOST_STARTING:
            return False
        del self._queue[session := next(iter(self._queue))]
        self._wake(session)
        return True

    def _take_in(self, own: _Pass, news: Progress, taken: int, breathing: bool) -> None:
        self._has_started(own)
        if self._passes.get(own.session) is own:
            own.progress = progress = own.progress or Progress()
            progress.calls += news.calls
            progress.dropped |= news.dropped
            progress.end, own.taken, own.breathing = news.end, taken, breathing
            self._wake(own.session)

    def progress(self, state: SessionState, run: Run, program: Program) -> Progress | None:
        """Also passes on the outcomes that the function has not heard, once they are on disk."""
        own = self._of(state, run)
        if own is None:
            return None
        flow, progress = own.flow, own.progress
        news = flow.ended[own.told :] if not run.rollback else []
        if (
            own.replay.program.source is not program.source
            or (own.suspended and any(step.kind != "value" for step in news))
            or (progress and isinstance(progress.end, Missing) and own.replay.is_defined())
        ):
            self.drop(state.id)
            return None
        if progress is None:
            return None
        while progress.calls and progress.calls[0].key in flow.steps:
            progress.calls.popleft()
        progress.dropped = {
            key for key in progress.dropped if not (key in flow.steps and flow.steps[key].outcome)
        }
        own.told += len(news)
        if news and not (progress.end or own.suspended):
            self._ledger.after_commit(lambda: own.replay.deliver(news))
        if own.breathing and not progress.calls and not run.rollback:
            if own.suspended:
                self.drop(state.id)
                return None
            own.breathing, own.taken = False, -1
            self._ledger.after_commit(own.replay.make_room)
        return progress

    def is_working(self, state: SessionState, run: Run) -> bool:
        """Whether the function has more to say before anything else happens."""
        own = self._of(state, run)
        if own is None or own.progress is None:
            return not run.rollback or bool(own or state.id in self._queue)
        if own.progress.end or own.suspended or own.breathing or run.rollback:
            return False
        return own.taken != len(own.flow.ended)

    def bound(self, state: SessionState, run: Run, key: str) -> Any:
        own = self._of(state, run)
        return own.replay.bound.get(key) if own else None

    def rest(self, state: SessionState, run: Run) -> None:
        """The run has a long wait ahead of it, so its function lets go of its thread."""
        own = self._of(state, run)
        if own is None or own.progress is None or own.suspended or own.lingering == own.told:
            return
        told = own.lingering = own.told

        def suspend() -> None:
            if own.told == told and not self.is_working(state, run):
                own.suspended = True
                own.replay.suspend()

        if len(own.flow.steps) < LONG:
            suspend()
        else:
            self._loop.later(LINGER, suspend)

    def drop(self, session: str) -> None:
        if own := self._passes.pop(session, None):
            self._has_started(own)
            own.replay.suspend()

    def clear(self) -> None:
        for session in list(self._passes):
            self.drop(session)
        self._queue.clear()
