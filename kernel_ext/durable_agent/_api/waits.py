"""What a workflow's code uses in place of the clock, of chance and of waiting."""

import inspect
import math
import numbers
import random as chance
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn
from uuid import UUID, uuid4

from .._core import limits
from .._core.data import Json
from .._core.errors import InvalidInput, TaskFailed, WaitTimeout
from .._core.progress import StepRequest
from .._core.state import Step
from .._features.sessions.branches import checked_name
from .._features.workflows.instance import WorkflowInstance
from .._tools.caller import current_caller
from .._tools.typed import ANYTHING, Typed

Duration = float | timedelta | datetime


def _replay() -> WorkflowInstance | None:
    caller = current_caller.get(None)
    return caller if isinstance(caller, WorkflowInstance) else None


def _require_replay(name: str) -> WorkflowInstance:
    if replay := _replay():
        return replay
    raise InvalidInput(
        f"{name}() works only in a workflow's own code, and not in a task, a tool or a cell. "
        "Put it in a function with @workflow, and call that function's run()."
    )


def _timed(call: StepRequest, duration: object, label: str) -> StepRequest:
    if isinstance(duration, datetime):
        call.until = min(duration.timestamp(), time.time() + limits.WAIT)
        call.input["until"] = duration.isoformat()
        return call
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real) or math.isnan(seconds):
        raise InvalidInput(f"A wait is seconds, a timedelta or a datetime, not {duration!r}.")
    call.seconds = call.input[label] = min(max(float(seconds), 0.0), limits.WAIT)
    return call


def _wait(
    replay: WorkflowInstance, call: StepRequest, read: Callable[[Step], Any], bound: object = None
) -> Any:
    """A coroutine if the calling code could await it. Otherwise this blocks."""

    async def later() -> Any:
        return await replay.ask(call, read, bound)

    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name.startswith("<"):  # a comprehension, or a lambda
        frame = frame.f_back
    if frame.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return later()
    return replay.ask(call, read, bound).result()


def sleep(duration: Duration) -> Any:
    """Wait for some seconds or a timedelta, or until a datetime. Restarts do not begin it again.

    In `async` code, await it.
    """
    replay = _require_replay("sleep")
    return _wait(
        replay, _timed(StepRequest("sleep", "sleep", {}), duration, "seconds"), lambda step: None
    )


def wait_for(name: str, type: Any = Any, *, timeout: Duration | None = None) -> Any:
    """Wait for `session.signal(name, value)`, and return the value as `type`.

    Raises `TimeoutError` if none has come in time. In `async` code, await it.
    """
    replay = _require_replay("wait_for")
    try:
        kind = ANYTHING if type is Any else Typed(type)
    except Exception:
        raise InvalidInput(f"A signal travels as JSON, which does not fit {type!r}.") from None

    def read(step: Step) -> Any:
        if step.status == "done":
            return kind.load(step.output)
        raise WaitTimeout(step.error) if step.status == "failed" else TaskFailed(step.error)

    call = StepRequest("signal", checked_name(name, "A signal's name"), {}, schema=kind.schema)
    return _wait(replay, call if timeout is None else _timed(call, timeout, "timeout"), read, kind)


def _value(name: str, make: Callable[[], Json]) -> Json:
    replay = _replay()
    return replay.value(name, make) if replay else make()


def now() -> datetime:
    """The time, in UTC, at which the workflow first came here."""
    replay = _replay()
    clock = replay.engine.scheduler.timers.clock if replay else time.time
    return datetime.fromisoformat(
        _value("now", lambda: datetime.fromtimestamp(clock(), UTC).isoformat())
    )


def random() -> float:
    """A number from 0 up to 1."""
    return float(_value("random", chance.SystemRandom().random))


def uuid() -> UUID:
    return UUID(_value("uuid", lambda: str(uuid4())))


def carry_on(*args: Any, **kwargs: Any) -> NoReturn:
    """Begin the workflow afresh with these arguments, so that no replay covers what came before.

    Earlier effects are past undoing from then on. Signals that wait to be taken are kept.
    """
    _require_replay("carry_on").carry_on(args, kwargs)
