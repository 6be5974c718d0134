"""`crash_test`: crashes a user's agent at every point, and recovers it with the real runtime."""
