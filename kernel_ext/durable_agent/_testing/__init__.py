"""The implementation of `durable_agent.testing`: crash tests, replay and conformance checks."""
