"""Running a workflow's function, and replaying it against its stored steps."""
