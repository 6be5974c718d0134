"""Opens and configures PostgreSQL connections, and explains connection errors."""

import contextlib
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..._core.data import MASK
from ..._core.errors import JournalError
from ..address import Url
from ..sharing import Unreachable

Connection: TypeAlias = psycopg.Connection[Any]

IDLE_SECONDS = 5
"""The server ends a transaction that is idle this long, so a frozen process cannot block others."""
PROBES = 5

_DEFAULTS = {
    "connect_timeout": "5",
    "fallback_application_name": "durable-agent",
    # TCP keepalives detect a connection that breaks without being closed.
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}

_SETTINGS = """
SET search_path = durable_agent;
SET client_encoding = 'UTF8';
SET default_transaction_isolation = 'read committed';
SET idle_in_transaction_session_timeout = '{idle}s';
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""


_in_session_mode: set[str] = set()
"""The URLs of poolers that have been found to give each client a server connection of its own."""


def connect(url: Url) -> Connection:
    connection = _open(url)
    try:
        _refuse_shared_connections(connection, url)
        connection.execute(_SETTINGS.format(idle=IDLE_SECONDS))
    except psycopg.Error as error:
        connection.close()
        raise Unreachable(f"Cannot use the journal {url}: {cause_of(error, url)}.") from None
    except BaseException:
        connection.close()
        raise
    return connection


def _open(url: Url) -> Connection:
    try:
        given: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url.public) | url.secrets
        return psycopg.connect(autocommit=True, **given)
    except (psycopg.Error, UnicodeError) as error:
        raise Unreachable(
            f"Cannot connect to the journal {url}: {cause_of(error, url)}. Check that PostgreSQL "
            "is running, and the URL's host, port, database, user and password."
        ) from None


def backend_of(connection: Connection) -> int:
    """The id of the server process. Behind a pooler, `connection.info` has a fake id."""
    [(pid,)] = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()
    return int(pid)


def _refuse_shared_connections(connection: Connection, url: Url) -> None:
    """Raise if the URL is a pooler that shares server connections between its clients.

    Call this before changing any setting, because the setting would affect the other clients.
    """
    if url.public in _in_session_mode:
        return
    if (first := backend_of(connection)) == connection.info.backend_pid:
        return
    with contextlib.closing(_open(url)) as second:
        ours, others = {first}, set[int]()
        for _ in range(PROBES):
            ours.add(backend_of(connection))
            others.add(backend_of(second))
            ours.add(backend_of(connection))
    if len(ours) > 1 or len(others) > 1 or ours & others:
        raise JournalError(
            f"{url} is a connection pooler in transaction mode, such as PgBouncer. A journal needs "
            "LISTEN and settings of its own, which do not work there. Nothing was changed. Use "
            "the database's direct address, or the pooler's in session mode."
        )
    _in_session_mode.add(url.public)


def cause_of(error: Exception, url: Url) -> str:
    text = str(error).strip().partition("\n")[0].rpartition("failed: ")[2]
    for secret in filter(None, url.secrets.values()):
        # A password such as "postgres" also appears in the public URL. Masking it there would
        # reveal that it is the password.
        text = text if secret in url.public else text.replace(secret, MASK)
    return " ".join(text.removeprefix("FATAL:").split()).rstrip(".")[:300]


def hang_up(connection: Connection | None) -> None:
    if connection is not None:
        with contextlib.suppress(psycopg.Error):
            connection.close()
