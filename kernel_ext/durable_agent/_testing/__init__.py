"""What `durable_agent.testing` offers: crash tests, replay and conformance checks."""
