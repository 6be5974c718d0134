"""Replay checks for calls of tools, tasks and undos: arguments, gates and child agents."""

from types import FunctionType
from typing import Any

from ..._core import events as e
from ..._core.state import Step
from ..._features.calls.checks import check_call
from ..._runtime.agents import AgentSource, registry
from ..._tools.global_names import objects_named
from ..._tools.interface import BadArguments, Tool
from .comparison import same

_FIT = "They fit."


def admitted(step: Step, tool: Tool, event: e.Event, *, knows_gates: bool) -> None:
    """Compare the current argument check and approval policy with the recording.

    `event` is the first thing that happened to the call: its gate, its intent or its refusal.
    """
    call_check = check_call(step, tool)
    refusal = event.error if isinstance(event, e.StepEnded) else None
    if refusal and tool.delegate and not call_check.invalid:
        return  # the arguments were valid, but the subagent could not start
    same(step.number, "the check of its arguments", refusal or _FIT, call_check.invalid or _FIT)
    gate = event if isinstance(event, e.GateOpened) else None
    # A gate for a warning, or for a policy that raised, opens whatever the current policy says.
    if not knows_gates or refusal or step.gate or (gate and (gate.warning or gate.broken)):
        return
    if bool(gate) != bool(call_check.hold) or call_check.broken:
        recorded = f"waits for approval: {gate.reason}" if gate else "runs unasked"
        now = f"waits for approval: {call_check.hold}" if call_check.hold else "runs unasked"
        same(step.number, "its gate", recorded, now)


def edited(step: Step, tool: Tool) -> None:
    try:
        tool.check(step.input)
    except BadArguments as error:
        same(step.number, "the check of its arguments", _FIT, str(error))


def defined_as(kind: str, name: str, caller: Tool | None) -> AgentSource | None:
    """Find the agent or workflow with this name.

    Prefer one that the code of the calling tool refers to. Otherwise use the latest definition.
    """
    source = getattr(caller, "source", None)
    named: list[Any] = objects_named(source) if isinstance(source, FunctionType) else []
    for found in [*named, *(defined.agent for defined in reversed(registry.all()))]:
        if getattr(type(found), "__kind__", None) == kind and found.name == name:
            agent: AgentSource = found
            return agent
    return None
