"""What people see and type: timelines, the notebook extension and the command line."""
