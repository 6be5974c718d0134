"""Checks a call's arguments against the tool's schema, and asks the tool's approval policy."""

import asyncio
import inspect
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any

from .. import _threads
from .._core.actions import CallCheck
from .._core.data import Json, digest
from .._core.state import Step
from .._tools.interface import BadArguments, Tool
from .._tools.values import explain, to_data


@dataclass
class _Case:
    tool: Tool
    arguments: Json
    call_check: CallCheck | None = None


class CallChecker:
    """Keeps the checks of calls in memory only.

    The journal gets only the result: a gate that opens, or the intent of a call that is allowed.
    """

    def __init__(self, on_ready: Callable[..., None], hooks_pending: Callable[[str], bool]) -> None:
        """`on_ready` takes a session to wake, and optionally a job to run on the loop first.

        `hooks_pending` says whether a session is waiting for a hook.
        """
        self._hooks_pending = hooks_pending
        self._cases: dict[str, dict[str, _Case]] = {}
        self._on_ready = on_ready

    def _case(self, session: str, step: Step, tool: Tool) -> _Case | None:
        case = self._cases.get(session, {}).get(step.id)
        return case if case and case.tool is tool and case.arguments is step.input else None

    def get(self, session: str, step: Step, tool: Tool) -> CallCheck | None:
        case = self._case(session, step, tool)
        return case.call_check if case else None

    def outstanding(self, session: str) -> bool:
        """Whether a policy or a hook has yet to answer."""
        cases = self._cases.get(session, {}).values()
        return self._hooks_pending(session) or any(case.call_check is None for case in cases)

    def forget(self, session: str) -> None:
        self._cases.pop(session, None)

    def start_check(
        self, session: str, step: Step, tool: Tool, context: Context | None = None
    ) -> bool:
        """Start to check a call. Returns True if the check finished at once, without a thread."""
        if self._case(session, step, tool) or self.imports(session, step, tool):
            return False
        case = self._cases.setdefault(session, {})[step.id] = _Case(tool, step.input)
        policy = tool.needs_approval
        is_new = not step.attempts
        predicate = policy if callable(policy) and is_new and not step.gate else None
        why = "needs approval" if tool.spec.replay == "safe" else "is not safe to repeat"
        always = f"{step.name} {why}." if policy is True else None

        def decide() -> CallCheck:
            try:
                checked = tool.check(case.arguments)
            except BaseException as error:
                is_ours = isinstance(error, BadArguments)
                return CallCheck(
                    invalid=str(error) if is_ours else f"A check raised {explain(error)}"
                )
            hold, broken = _ask(predicate, checked) if predicate else (always, False)
            preview = _preview(tool, checked) if is_new else None
            return CallCheck(digest(to_data(checked)), None, hold, broken, preview)

        def decide_and_wake() -> None:
            case.call_check = decide()
            self._on_ready(session)

        # The user's code gets a thread, because it may be slow or may read the journal.
        if predicate or (is_new and tool.preview) or getattr(tool, "check_runs_code", False):
            _threads.spawn(decide_and_wake, context)
            return False
        case.call_check = decide()
        return True

    def imports(self, session: str, step: Step, tool: Tool | None) -> bool:
        """Whether the tool is lazy and has no schema or policy yet. If so, start to import it."""
        load = getattr(tool, "pending_import", None)
        if tool is None or load is None or self._case(session, step, tool):
            return load is not None
        case = self._cases.setdefault(session, {})[step.id] = _Case(tool, step.input)

        def forget_case() -> None:
            if case.call_check is None and self._cases.get(session, {}).get(step.id) is case:
                del self._cases[session][step.id]

        def fetch() -> None:
            try:
                load()
            except BadArguments as error:
                case.call_check = CallCheck(invalid=str(error))
            self._on_ready(session, forget_case)

        _threads.spawn(fetch)
        return True


def _preview(tool: Tool, arguments: dict[str, Any]) -> dict[str, Json] | None:
    """The tool's preview of a call.

    Errors are ignored, since the gate still shows the arguments.
    """
    try:
        preview: dict[str, Json] | None = to_data(tool.preview(arguments)) if tool.preview else None
    except BaseException:
        return None
    return preview if isinstance(preview, dict) else None


def _ask(
    predicate: Callable[[dict[str, Any]], object], arguments: dict[str, Any]
) -> tuple[str | None, bool]:
    """Why the call needs approval (None if it does not), and whether the predicate raised."""
    try:
        answer = predicate(arguments)
        if inspect.iscoroutine(answer):
            loop = _threads.event_loop("tools")
            answer = asyncio.run_coroutine_threadsafe(answer, loop).result()
        return "needs_approval asks for a person for these arguments." if answer else None, False
    except BaseException as error:
        return f"needs_approval raised {explain(error)}, so the call is held.", True
