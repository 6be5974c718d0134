"""Calls hooks outside the commit loop, and stores their decisions."""

import asyncio
import copy
import dataclasses
import inspect
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ... import _threads
from ..._core import events as e
from ..._core.actions import RunHooks
from ..._core.data import Json, as_text, decode, digest, encode
from ..._core.errors import InvalidInput
from ..._core.messages import Reply
from ..._core.state import Run, SessionState, Step
from ..._integrations.models.interface import Request
from ..._integrations.models.scripted import to_reply
from ..._runtime.agents import Definition
from ..._tools.hooks import Block, HookEvent
from ..._tools.values import explain, to_data
from ..inputs.input_records import CallRecord
from . import rewrites

if TYPE_CHECKING:
    from ..._runtime.engine import Engine

Key = tuple[str, str, int | None, str]
"""Identifies a hook call in a session: the run, the hook point, the step number and `about`."""

_REWRITES = {
    "run_start": "prompt",
    "before_model": "messages",
    "after_model": "output",
    "before_tool": "arguments",
    "after_tool": "output",
    "run_end": "output",
}
"""For each hook point, the field of `HookEvent` that a hook may rewrite."""


class HookRunner:
    def __init__(self, engine: "Engine") -> None:
        self._engine, self._ledger = engine, engine.ledger
        self._asked: dict[str, dict[Key, object]] = {}

    def __bool__(self) -> bool:
        return bool(self._asked)

    def outstanding(self, session: str) -> bool:
        return session in self._asked

    def forget(self, session: str, run: str) -> None:
        for key in [key for key in self._asked.get(session, ()) if key[0] == run]:
            self._drop(session, key)

    def clear(self) -> None:
        self._asked.clear()

    def _drop(self, session: str, key: Key) -> None:
        self._asked.get(session, {}).pop(key, None)
        if not self._asked.get(session):
            self._asked.pop(session, None)

    def ask(self, state: SessionState, run: Run, agent: Definition, *actions: RunHooks) -> None:
        """Run the hooks in order on another thread, after the events they see are committed."""
        jobs = [job for each in actions if (job := self._job(state, run, agent, each))]

        def in_turn() -> None:
            for job in jobs:
                job()

        if jobs:
            context = self._engine.scheduler.bindings.context_of(state, run)
            self._ledger.after_commit(lambda: _threads.spawn(in_turn, context))

    def _job(
        self, state: SessionState, run: Run, agent: Definition, action: RunHooks
    ) -> Callable[[], None] | None:
        """Prepare the work for one hook point. Returns None if that work is already in progress."""
        step, point, session = action.step, action.point, state.id
        key = (run.id, point, step.number if step else None, action.about)
        token = object()
        if key in self._asked.get(session, ()):
            return None
        event, request = self._describe(state, run, agent, action)
        self._asked.setdefault(session, {})[key] = token
        self._ledger.on_rollback(lambda: self._drop(session, key))
        blank = e.HookDecided(point=point, run=run.id, step=key[2], about=action.about)
        hooks = agent.hooks.get(point, [])
        is_over = action.about.startswith("end/")
        record = CallRecord(self._engine, session, run.id, None)

        def job() -> None:
            record.begin(agent.dependencies)
            decided = _decide(hooks, event, request, blank, notify_only=is_over)
            record.end()
            record.post()
            self._engine.loop.post(lambda: self._store(session, key, token, decided, is_over))

        return job

    def _describe(
        self, state: SessionState, run: Run, agent: Definition, action: RunHooks
    ) -> tuple[HookEvent, Request | None]:
        step, request = action.step, None
        facts: dict[str, Any] = {"prompt": decode(run.prompt) if run.flow else run.prompt}
        if step:
            facts |= {"step": step.number, "name": step.name}
            if step.kind != "model":
                facts["arguments"] = step.input
        if step and step.outcome:
            facts |= {"output": step.output, "status": step.status, "reason": step.error}
        elif step and step.gate and action.point == "gate_open":
            reason = " ".join(filter(None, [step.gate.reason, step.gate.warning]))
            facts |= {"code": step.code, "reason": reason}
        elif action.point == "before_model":
            request = Request(agent.spec, self._ledger.transcript(state).context(state.context))
        elif run.ended:
            facts |= {"status": run.status, "reason": run.ended.reason, "output": run.output}
        elif action.point == "run_end":
            facts |= {"status": "done", "output": action.output}
        name = self._ledger.entry(state.id).name
        return HookEvent(point=action.point, agent=run.agent, session=name, **facts), request

    def _store(
        self, session: str, key: Key, token: object, decided: e.HookDecided | str, is_over: bool
    ) -> None:
        """Write the hooks' decision, unless it is no longer needed."""
        if self._asked.get(session, {}).get(key) is not token:
            return
        self._drop(session, key)
        self._ledger.on_rollback(lambda: self._asked.setdefault(session, {}).update({key: token}))
        self._ledger.touched.update([session, *self._ledger.catalog.owners(session)])
        state, run = self._engine.locate(session, key[0])
        self._engine.scheduler.wake(session)
        step = state.step(key[2]) if key[2] else None
        if isinstance(decided, str):
            # Nothing was decided, so the hook is asked again when the run is resumed.
            if not (run.ended or run.paused):
                failed = e.RunEnded(run=run.id, status="failed", reason=decided, resumable=True)
                self._ledger.write(session, failed)
        elif (is_over or not run.over) and _is_still_asked(step, decided.point):
            if step and step.approved and decided.point == "before_tool":
                decided = dataclasses.replace(decided, rewritten=False, value=None)
            self._ledger.write(session, decided)


def _is_still_asked(step: Step | None, point: str) -> bool:
    return step is None or (step.unreviewed if point.startswith("after") else not step.outcome)


def _decide(
    hooks: Sequence[Callable[[HookEvent], Any]],
    event: HookEvent,
    request: Request | None,
    blank: e.HookDecided,
    *,
    notify_only: bool,
) -> e.HookDecided | str:
    """Call the hooks in order. Returns their decision, or an error text if there is none.

    With `notify_only`, the hooks cannot change anything, and their errors are only logged.
    """
    field = None if notify_only else _REWRITES.get(event.point)
    if event.point == "after_tool" and event.status != "done":
        field = "reason"
    name = "a hook"
    try:
        if request:
            event = dataclasses.replace(event, messages=rewrites.as_chat(request))
        value: Any = getattr(event, field) if field else None
        first = value
        for hook in hooks:
            name = getattr(hook, "__qualname__", name)
            given = copy.deepcopy(dataclasses.replace(event, **{field: value} if field else {}))
            answer = _call(hook, given, notify_only)
            if field:
                value = _as_data(event, value, getattr(given, field) if answer is None else answer)
        if digest(value) == digest(first):
            return blank
        value = rewrites.difference(request, value) if request else value
        return dataclasses.replace(blank, rewritten=True, value=value)
    except Block as block:
        return dataclasses.replace(blank, blocked=str(block) or f"{name} gave no reason.")
    except BaseException as error:
        problem = f"The hook {name} raised {explain(error).rstrip('.')}."
        if event.point in ("before_tool", "gate_open"):
            return dataclasses.replace(blank, blocked=problem)
        return f"{problem} Put it right, then resume the run."


def _call(hook: Callable[[HookEvent], Any], event: HookEvent, notify_only: bool) -> Any:
    try:
        answer = hook(event)
        if inspect.iscoroutine(answer):
            return asyncio.run_coroutine_threadsafe(answer, _threads.event_loop("tools")).result()
        return answer
    except BaseException:
        if not notify_only:
            raise
        logging.getLogger("durable_agent").exception("A hook failed at %s", event.point)
        return None


def _as_data(event: HookEvent, before: Json, value: object) -> Json:
    """Validate the value that a hook returned, and convert it to JSON data."""
    if event.point == "after_model" and not isinstance(value, dict):
        return to_reply(value).to_json()
    data: Json = decode(encode([to_data(value)]))[0] if event.point != "before_model" else value
    if event.point == "after_model":
        Reply.model_validate(data)
        return {"text": "", "calls": []} | data
    if event.point == "after_tool" and event.status != "done":
        return data and as_text(data)
    if event.point not in ("after_tool", "run_end") and type(data) is not type(before):
        raise InvalidInput(f"it must return None or a {type(before).__name__}, not {value!r}")
    return data
