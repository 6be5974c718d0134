"""`check_store` and `check_harness`: the suites that every store and harness must pass."""
