"""Gives a call the services that it needs, and stops services when their session ends."""

from ..._core.state import Step
from ..._core.step_kinds import CODE_KINDS
from ..._runtime.calls import CallScope, RunningAttempt
from ..._runtime.engine import Ending, Engine
from ..._runtime.interfaces import Interceptor, Turn
from ..._tools.services import catalogue
from ..calls.attempt import ToolAttempt
from .pool import ServicePool


class Services(Interceptor):
    kinds = CODE_KINDS

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.pool = ServicePool()

    def may_start(self, turn: Turn, step: Step) -> bool:
        if missing := catalogue.lacking(getattr(turn.tool(step), "services", ())):
            why = f"{step.name} needs a {missing}, which no service gives now."
            self.engine.agenda.lacking[turn.state.id] = why
        return not missing

    def around(self, turn: Turn, step: Step, attempt: RunningAttempt) -> CallScope | None:
        assert isinstance(attempt, ToolAttempt)
        return self.lease_for(attempt)

    def lease_for(self, attempt: ToolAttempt) -> CallScope | None:
        needs: tuple[str, ...] = getattr(attempt.tool, "services", ())
        return _Lease(self.pool, needs, attempt) if needs else None

    def on_end(self, ending: Ending) -> None:
        if ending.ends_session:
            self.pool.end_session(ending.state.id)

    def close(self, timeout: float) -> None:
        self.pool.close(timeout)


class _Lease(CallScope):
    blocks = True  # a service may block while it starts

    def __init__(self, pool: ServicePool, needs: tuple[str, ...], attempt: ToolAttempt) -> None:
        self._lease, self._context = pool.lease(needs, attempt.session), attempt.context

    def enter(self) -> None:
        self._context.__services__.update(self._lease.__enter__())

    def exit(self) -> None:
        self._lease.__exit__(None, None, None)
