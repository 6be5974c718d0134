"""Running a coding agent's program (a harness) as the model and the tools of a run."""
