"""The ready-made tools that `durable_agent.tools` exports."""
