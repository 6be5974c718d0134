"""`crash_test`: a user's own agent, killed at every point and recovered by the real runtime."""
