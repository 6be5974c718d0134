"""Child runs: subagents, and the agents and workflows that a workflow calls."""
