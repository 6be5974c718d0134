"""Gives a call its session's workspace, and stores the workspace with the call's outcome.

The rest of this package is imported only when an agent has a sandbox.
"""

import functools
from typing import TYPE_CHECKING

from ..._core.state import Run, SessionState, Step
from ..._runtime.calls import CallScope, RunningAttempt
from ..._runtime.engine import Engine
from ..._runtime.interfaces import Interceptor, Turn
from ..calls.attempt import ToolAttempt

if TYPE_CHECKING:
    from ..._sandbox.kernel import Kernel
    from .chunks import Chunks


class Sandboxes(Interceptor):
    kinds = ("tool",)

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.kernels: dict[str, Kernel] = {}
        """By session, the process that its last call left. A call takes it out while it runs."""

    @functools.cached_property
    def chunks(self) -> "Chunks":
        from .chunks import Chunks

        return Chunks(self.engine)

    def may_start(self, turn: Turn, step: Step) -> bool:
        """A reply's calls use the workspace one at a time, in their order."""
        if not _is_in_sandbox(turn, step):
            return True
        earlier = (each for each in turn.run.open.values() if each.number < step.number)
        return not any(each.kind == "tool" and _is_in_sandbox(turn, each) for each in earlier)

    def around(self, turn: Turn, step: Step, attempt: RunningAttempt) -> CallScope | None:
        assert isinstance(attempt, ToolAttempt)
        if not _is_in_sandbox(turn, step):
            return None
        from .calls import SandboxCall

        return SandboxCall(self.chunks, self.kernels, turn.state, attempt)

    def after_planning(self, state: SessionState, run: Run) -> None:
        """An idle session holds no process. Its next call starts one from the snapshot."""
        engine = self.engine
        if state.id in self.kernels:
            is_working = state.head and engine.has_calls(state.head)
            if not (is_working or engine.jobs.is_pending(state.id)):
                self.forget(state.id)

    def forget(self, session: str) -> None:
        if kernel := self.kernels.pop(session, None):
            kernel.process.stop()

    def clear(self) -> None:
        for session in list(self.kernels):
            self.forget(session)


def _is_in_sandbox(turn: Turn, step: Step) -> bool:
    return getattr(turn.agent.tools.get(step.name), "is_in_sandbox", False)
