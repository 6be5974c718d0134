"""An MCP client, which gives the tools of MCP servers to an agent."""
