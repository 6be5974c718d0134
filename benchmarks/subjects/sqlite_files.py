"""Both peers keep their state in SQLite."""

import sqlite3
from contextlib import closing
from pathlib import Path


def pragma(path: Path, setting: str) -> None:
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA {setting}")


def fold_wal(path: Path) -> None:
    pragma(path, "wal_checkpoint(TRUNCATE)")
