"""A journal on PostgreSQL, which many processes share. It needs the extra `postgres`."""
