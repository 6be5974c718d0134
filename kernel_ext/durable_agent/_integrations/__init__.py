"""Adapters for other software: models, tools, MCP, OpenTelemetry and coding agents."""
