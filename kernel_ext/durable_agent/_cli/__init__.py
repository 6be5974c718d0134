"""The `durable-agent` command."""
