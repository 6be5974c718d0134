"""The side of a replay that concerns tools, tasks and undos: their checks, gates and children."""

import queue
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..._core import events as e
from ..._core.actions import CallCheck
from ..._core.state import Step
from ..._runtime.agents import AgentSource, registry
from ..._runtime.call_checks import CallChecker
from ..._tools.global_names import objects_named
from ..._tools.interface import BadArguments, Tool
from .comparison import same

_FIT = "They fit."


def _verdict(step: Step, tool: Tool) -> CallCheck:
    """A lazy tool is examined twice: the first time only imports it."""
    ready: queue.SimpleQueue[list[Callable[[], None]]] = queue.SimpleQueue()
    call_checker = CallChecker(lambda session, *jobs: ready.put([*jobs]), lambda session: False)
    while (call_check := call_checker.get("", step, tool)) is None:
        if not call_checker.examine("", step, tool):
            for job in ready.get():
                job()
    return call_check


def admitted(step: Step, tool: Tool, event: e.Event, *, knows_gates: bool) -> None:
    """Before the first that became of a call: its gate, its intent, or its refusal."""
    call_check = _verdict(step, tool)
    refusal = event.error if isinstance(event, e.StepEnded) else None
    if refusal and tool.delegate and not call_check.invalid:
        return  # it was the subagent that could not start
    same(step.number, "the check of its arguments", refusal or _FIT, call_check.invalid or _FIT)
    gate = event if isinstance(event, e.GateOpened) else None
    # A gate that warns, or is in doubt, opens whatever the policy.
    if knows_gates and not (refusal or step.gate or (gate and (gate.warning or gate.broken))):
        held = [f"waits for approval: {why}" for why in (gate and gate.reason, call_check.hold)]
        if bool(gate) != bool(call_check.hold) or call_check.broken:
            sides = (
                held[0] if gate else "runs unasked",
                held[1] if call_check.hold else "runs unasked",
            )
            same(step.number, "its gate", *sides)


def edited(step: Step, tool: Tool) -> None:
    try:
        tool.check(step.input)
    except BadArguments as error:
        same(step.number, "the check of its arguments", _FIT, str(error))


def defined_as(kind: str, name: str, caller: Tool | None) -> AgentSource | None:
    """What the code of the tool that started it names, or else the latest of that name."""
    source = getattr(caller, "_source", None)
    named: list[Any] = objects_named(source) if isinstance(source, FunctionType) else []
    for found in [*named, *(defined.agent for defined in reversed(registry.all()))]:
        if getattr(type(found), "_kind", None) == kind and found.name == name:
            agent: AgentSource = found
            return agent
    return None
