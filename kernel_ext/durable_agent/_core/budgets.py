"""Limits on turns, steps, tokens and cost, at which a run pauses.

The run continues when the limit is raised or the run is resumed.
"""

from collections.abc import Callable

from .settings import AgentSpec
from .state import Run
from .usage import Usage


def limit_reached(run: Run, agent: AgentSpec, spent: Callable[[], Usage]) -> str | None:
    """The reason why the run may not call its model again or make another step, if any."""
    if run.flow and out_of_turns(run, agent):
        return (
            f"It has made {run.turns - run.turns_granted:,} steps, and max_steps is "
            f"{agent.max_turns:,}. Raise max_steps, or resume the run to allow as many again."
        )
    if not run.open and out_of_turns(run, agent):
        return (
            f"It has made {run.turns} model calls, and max_turns is {agent.max_turns}. "
            "Raise max_turns, or resume the run to allow as many again."
        )
    return over_budget(run, agent, spent)


def out_of_turns(run: Run, agent: AgentSpec) -> bool:
    return run.turns - run.turns_granted >= agent.max_turns


def over_budget(run: Run, agent: AgentSpec, spent: Callable[[], Usage]) -> str | None:
    """The reason to pause for a token or cost budget, if any. `spent` includes subagents."""
    if agent.token_budget is None and agent.cost_budget is None:
        return None
    now, granted = spent(), run.granted
    again = "or resume the run to allow as much again."
    if agent.token_budget is not None and now.tokens - granted.tokens >= agent.token_budget:
        return (
            f"It has used {now.tokens:,} tokens, and token_budget is {agent.token_budget:,}. "
            f"Raise token_budget, {again}"
        )
    if agent.cost_budget is None:
        return None
    if now.cost is None:
        if granted.cost is None:
            return None
        return (
            "The price of one of its calls is unknown, so cost_budget cannot be kept. "
            "Set cost_budget=None and use token_budget, or resume the run to go on without it."
        )
    if now.cost - (granted.cost or 0) >= agent.cost_budget:
        return (
            f"It has cost ${now.cost:.4g}, and cost_budget is ${agent.cost_budget:g}. "
            f"Raise cost_budget, {again}"
        )
    return None
