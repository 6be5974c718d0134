"""Approves many calls at once: all waiting calls, or every call of a tool.

These approvals never cover a gate which warns that a call may be a repeat.
"""

import time
from collections.abc import Collection

from ..._core import events as e
from ..._core.errors import InvalidInput, listing
from ..._core.gates import has_expired, is_routine
from ..._core.state import SessionState, Step
from ..._runtime import commands
from ..._runtime.engine import Engine
from ..children import ownership


def approve_all(
    engine: Engine, state: SessionState, seen: Collection[str] | None = None
) -> list[tuple[SessionState, Step]]:
    """Approve the routine gates and return them. With `seen`, only the steps with those ids."""
    gates = ownership.pending(engine.ledger, state, state.head) if state.head else []
    chosen = [
        (home, step)
        for home, step in gates
        if is_routine(step) and not has_expired(step, time.time())
        if seen is None or step.id in seen
    ]
    for home, step in chosen:
        commands.require_open_gate(engine, home, step)
    for home, step in chosen:
        commands.approve(engine, home, step, None)
    return chosen


def allow(engine: Engine, state: SessionState, tool: str) -> None:
    commands.require_live(engine, state)
    known = _tools(engine, state)
    if known and tool not in known:
        raise InvalidInput(
            f"No agent of this session has a tool named {tool!r}. Nothing was changed. "
            f"The tools are: {listing(sorted(known))}."
        )
    if tool not in engine.ledger.allowed(state):
        engine.ledger.write(state.id, e.ToolAllowed(tool=tool, allowed=True))
    if state.head:
        commands.continue_session(engine, state)


def revoke(engine: Engine, state: SessionState, tool: str) -> None:
    if tool not in state.allowed:
        return
    engine.ledger.write(state.id, e.ToolAllowed(tool=tool, allowed=False))
    # A call that was approved by this rule, but has not started, needs approval again.
    below = ownership.descendants(engine.ledger, state.head) if state.head else ()
    for home in [state, *(place.state for place in below)]:
        if not home.head:
            continue
        for step in list(home.head.open.values()):
            if step.name == tool and step.allowed and step.gate and not step.attempts:
                engine.ledger.write(home.id, step.gate)


def _tools(engine: Engine, state: SessionState) -> set[str]:
    """Return the tool names of the session's agents and of their subagents."""
    run = state.latest
    names = {name for r in state.runs.values() if r.configured for name in r.configured.agent.tools}
    if run is None:
        return names
    names |= {step.name for _, step in ownership.pending(engine.ledger, state, run)}
    agents = [*filter(None, [engine.scheduler.agent_of(state, run)])]
    for agent in agents:
        tools = agent._definition().tools
        names |= tools.keys()
        agents += [t.delegate for t in tools.values() if t.delegate and t.delegate not in agents]
    return names
