"""`replay`: today's agent or workflow, held to a session that was recorded."""
