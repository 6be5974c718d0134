"""Connecting, and saying why that failed."""

import contextlib
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..._core.redaction import MASK
from ..address import Url
from ..sharing import Unreachable

Connection: TypeAlias = psycopg.Connection[Any]

IDLE_SECONDS = 5
"""The server ends a transaction that is idle for this long, so a frozen process holds nobody up."""

_DEFAULTS = {
    "connect_timeout": "5",
    "fallback_application_name": "durable-agent",
    # A cable that is pulled sends no goodbye.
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


def connect(url: Url) -> Connection:
    try:
        given: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url.public) | url.secrets
        connection = psycopg.connect(autocommit=True, **given)
    except (psycopg.Error, UnicodeError) as error:
        raise Unreachable(
            f"Cannot connect to the journal {url}: {cause_of(error, url)}. Check that PostgreSQL "
            "is running, and the URL's host, port, database, user and password."
        ) from None
    try:
        connection.execute(_SETTINGS.format(idle=IDLE_SECONDS))
    except psycopg.Error as error:
        connection.close()
        raise Unreachable(f"Cannot use the journal {url}: {cause_of(error, url)}.") from None
    return connection


def cause_of(error: Exception, url: Url) -> str:
    text = str(error).strip().partition("\n")[0].rpartition("failed: ")[2]
    for secret in filter(None, url.secrets.values()):
        # A password such as "postgres" is in the URL anyway, and masking it there would tell it.
        text = text if secret in url.public else text.replace(secret, MASK)
    return " ".join(text.removeprefix("FATAL:").split()).rstrip(".")[:300]


def hang_up(connection: Connection | None) -> None:
    if connection is not None:
        with contextlib.suppress(psycopg.Error):
            connection.close()
