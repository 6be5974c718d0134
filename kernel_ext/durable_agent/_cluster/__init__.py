"""Sharing a PostgreSQL journal between processes: leases, heartbeats and workers."""
