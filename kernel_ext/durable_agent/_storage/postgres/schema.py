"""Applies our schema migrations and Procrastinate's. All pending ones run in one transaction."""

from pathlib import Path

import psycopg
from procrastinate.schema import SchemaManager

from ..._core.errors import JournalError
from ..address import Url
from .connection import Connection

OURS = Path(__file__).with_name("migrations")
_LOCK = 0x64757261626C65
_TABLE = """
CREATE TABLE migrations (
    name text PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
)
"""


def _known() -> dict[str, Path]:
    theirs = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    ours = {path.stem: path for path in sorted(OURS.glob("*.sql"))}
    return {f"procrastinate/{path.stem}": path for path in theirs} | ours


def _applied(connection: Connection) -> set[str] | None:
    # Unlike `to_regclass`, this sees a table that was made while we waited for the lock.
    there = "SELECT FROM pg_tables WHERE (schemaname, tablename) = ('durable_agent', 'migrations')"
    if not connection.execute(there).rowcount:
        return None
    return {name for (name,) in connection.execute("SELECT name FROM durable_agent.migrations")}


def bring_up_to_date(connection: Connection, url: Url, *, create: bool) -> bool:
    """Apply pending migrations. Returns False if there is no journal and `create` is false."""
    known, applied = _known(), _applied(connection)
    if applied is None and not create:
        return False
    if applied is None or known.keys() - applied:
        try:
            with connection.transaction():
                connection.execute("SET LOCAL idle_in_transaction_session_timeout = '60s'")
                connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
                applied = _migrate(connection, url, known)
        except psycopg.errors.InsufficientPrivilege:
            what = "has no journal yet" if applied is None else "needs upgrading"
            raise JournalError(
                f"{url} {what}, and this role may not do that. Nothing was changed. "
                "Open it once as the database's owner: Journal(url)."
            ) from None
    if newer := sorted(name for name in applied - known.keys() if "/" not in name):
        raise JournalError(
            f"{url} has the migration {newer[-1]}, which is newer than this release. "
            "Nothing was written. Upgrade durable-agent."
        )
    return True


def _migrate(connection: Connection, url: Url, known: dict[str, Path]) -> set[str]:
    applied = _applied(connection)
    if applied is None:
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            raise JournalError(
                f"{url} has the encoding {encoding}, which cannot hold all text. Nothing was "
                "changed. Make a database with `createdb --encoding=UTF8 --template=template0`."
            )
        if not connection.execute(
            "SELECT FROM pg_namespace WHERE nspname = 'durable_agent'"
        ).rowcount:
            connection.execute("CREATE SCHEMA durable_agent")
        connection.execute(_TABLE)
        connection.execute(SchemaManager.get_schema())
        applied = {name for name in known if "/" in name}
        connection.execute("INSERT INTO migrations SELECT unnest(%s::text[])", [sorted(applied)])
    for name, path in known.items():
        if name not in applied:
            connection.execute(path.read_bytes())
            connection.execute("INSERT INTO migrations VALUES (%s)", [name])
    return applied | known.keys()
