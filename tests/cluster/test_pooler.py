"""PostgreSQL behind PgBouncer."""

import psycopg
import pytest

from durable_agent import Journal, JournalError
from support.pooler import pooled
from support.postgres import run_sql
from support.programs import run_script
from support.waiting import until

pytestmark = pytest.mark.slow

# PgBouncer itself sets each client's application_name.
CHANGED_SETTINGS = """
SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
"""


def settings_left_behind(url, connections):
    clients = [psycopg.connect(url) for _ in range(connections)]  # each keeps its transaction open
    try:
        return [row for client in clients for row in client.execute(CHANGED_SETTINGS)]
    finally:
        for client in clients:
            client.close()


@pytest.mark.parametrize("size", [1, 5])
def test_transaction_mode_is_refused_by_name_and_nothing_reaches_other_clients(postgres, url, size):
    with pooled(postgres, url, "transaction", size) as through:
        with pytest.raises(JournalError, match="pooler in transaction mode, such as PgBouncer"):
            Journal(through)
        assert settings_left_behind(through, size) == []
    assert run_sql(url, "SELECT 1 FROM pg_namespace WHERE nspname = 'durable_agent'") == []


def test_session_mode_works_and_hears_other_processes(postgres, url, desk):
    with pooled(postgres, url, "session") as through:
        with Journal(through) as journal:
            run = desk.agent(journal=journal).run("use pay a", session="talk")
            run_script(f"Journal({through!r}).session('talk').approve({run.pending[0].code!r})")
            until(lambda: desk.effects == ["pay a"])
            assert run.wait(30).output == "did pay a"
        assert settings_left_behind(through, 6) == []
