"""Chooses the kind of log for a journal's address. Optional kinds are imported on first use."""

from pathlib import Path

from .._core.errors import JournalError
from .address import Address, OwnStore, Url
from .duckdb.file_log import FileLog
from .log import Log


def log_for(address: Address) -> Log:
    """Make the log, without opening it. Raises `JournalError` if its extra is not installed."""
    if isinstance(address, Path):
        return FileLog(address)
    if isinstance(address, OwnStore):
        from .custom.log import StoreLog

        return StoreLog(address)
    assert isinstance(address, Url)
    try:
        from .postgres.log import PostgresLog
    except ImportError as error:
        raise JournalError(
            f"A journal on PostgreSQL needs the extra `postgres` ({error}). In a clone of "
            'durable-agent, run `pip install ".[postgres]"`.'
        ) from None
    return PostgresLog(address)
