"""`check_store`: the one suite that every store must pass."""
