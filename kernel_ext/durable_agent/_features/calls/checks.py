"""Checks a call's arguments against the tool's schema, and asks the tool's approval policy.

A check is kept in memory only. The journal gets its result: a gate, or the call's intent.
"""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from ... import _threads
from ..._core.data import Json, digest
from ..._core.gates import CallCheck
from ..._core.state import Step
from ..._tools.interface import BadArguments, Tool
from ..._tools.values import explain, to_data


def runs_users_code(step: Step, tool: Tool) -> bool:
    """Whether the check needs a job, because it may be slow or may read the journal."""
    if getattr(tool, "check_runs_code", False):
        return True
    return not step.attempts and bool(tool.preview or _asks_policy(step, tool))


def _asks_policy(step: Step, tool: Tool) -> bool:
    return callable(tool.needs_approval) and not (step.attempts or step.gate)


def check_call(step: Step, tool: Tool) -> CallCheck:
    """Check a call. `step` must not change meanwhile, so a job is given a copy."""
    try:
        if load := getattr(tool, "pending_import", None):
            load()  # a lazy tool has no schema or policy until then
        checked = tool.check(step.input)
    except BadArguments as error:
        return CallCheck(invalid=str(error))
    except BaseException as error:
        return CallCheck(invalid=f"A check raised {explain(error)}")
    hold, broken = None, False
    if _asks_policy(step, tool):
        hold, broken = _ask(tool.needs_approval, checked)
    elif tool.needs_approval is True:
        why = "needs approval" if tool.spec.replay == "safe" else "is not safe to repeat"
        hold = f"{step.name} {why}."
    preview = None if step.attempts else _preview(tool, checked)
    return CallCheck(digest(to_data(checked)), None, hold, broken, preview)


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
