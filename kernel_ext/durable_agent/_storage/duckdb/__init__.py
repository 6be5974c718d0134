"""The default backend, which keeps a journal in a DuckDB file."""
