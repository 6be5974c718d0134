"""The journal as a DuckDB file, which is the default."""
