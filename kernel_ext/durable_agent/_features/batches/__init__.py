"""`map`: many runs that share a limit on concurrency and cost."""
