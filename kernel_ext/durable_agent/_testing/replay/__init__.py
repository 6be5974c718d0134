"""`replay`: checks the current code of an agent or a workflow against a recorded session."""
