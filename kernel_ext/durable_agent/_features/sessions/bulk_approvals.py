"""Decisions that cover many calls. None covers a gate that warns of a repeat."""

import time
from collections.abc import Collection

from ..._core import events as e
from ..._core.errors import InvalidInput, listing
from ..._core.gates import has_expired, is_routine
from ..._core.state import Line, Step
from ..._runtime import commands
from ..._runtime.engine import Engine
from ..children import ownership


def approve_all(
    engine: Engine, line: Line, seen: Collection[str] | None = None
) -> list[tuple[Line, Step]]:
    """With `seen`, only the steps with those ids."""
    gates = ownership.pending(engine.ledger, line, line.head) if line.head else []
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


def allow(engine: Engine, line: Line, tool: str) -> None:
    commands.require_live(engine, line)
    known = _tools(engine, line)
    if known and tool not in known:
        raise InvalidInput(
            f"No agent of this session has a tool named {tool!r}. Nothing was changed. "
            f"The tools are: {listing(sorted(known))}."
        )
    if tool not in engine.ledger.allowed(line):
        engine.ledger.write(line.id, e.ToolAllowed(tool=tool, allowed=True))
    if line.head:
        commands.go_on(engine, line)


def revoke(engine: Engine, line: Line, tool: str) -> None:
    if tool not in line.allowed:
        return
    engine.ledger.write(line.id, e.ToolAllowed(tool=tool, allowed=False))
    # A call that it had let through, but that has not started, asks again.
    below = ownership.descendants(engine.ledger, line.head) if line.head else ()
    for home in [line, *(place.line for place in below)]:
        for step in list(home.head.open.values()) if home.head else ():
            if step.name == tool and step.allowed and step.gate and not step.attempts:
                engine.ledger.write(home.id, step.gate)


def _tools(engine: Engine, line: Line) -> set[str]:
    """Those of its agents, and of their subagents."""
    run = line.latest
    names = {name for r in line.runs.values() if r.configured for name in r.configured.agent.tools}
    if run is None:
        return names
    names |= {step.name for _, step in ownership.pending(engine.ledger, line, run)}
    agents = [*filter(None, [engine.scheduler.agent_of(line, run)])]
    for agent in agents:
        tools = agent._definition().tools
        names |= tools.keys()
        agents += [t.delegate for t in tools.values() if t.delegate and t.delegate not in agents]
    return names
