"""The PostgreSQL backend, which many processes can share. It needs the `postgres` extra."""
