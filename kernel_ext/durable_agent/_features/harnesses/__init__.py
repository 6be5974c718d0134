"""Running a coding agent's program as the model and the tools of a run."""
