"""PostgreSQL's views, totals, search and `journal.sql()` are held to DuckDB's."""

import gzip
import json
import os
import signal
import threading
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import duckdb
import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from durable_agent import (
    Block,
    Document,
    InvalidInput,
    Journal,
    JournalError,
    RunFailed,
    hook,
    task,
    tool,
    workflow,
)
from durable_agent._core.data import encode
from durable_agent._core.documents import _changes
from durable_agent._storage.duckdb import file_log
from durable_agent._storage.postgres.queries import SEARCH, TOTALS
from durable_agent._storage.postgres.reader import Reader
from durable_agent._tools.interface import Interrupted
from durable_agent.testing import ScriptedModel
from support.eventful import Shop
from support.paths import TESTS
from support.postgres import run_sql
from support.waiting import until

VIEWS = ["sessions", "runs", "steps", "events", "documents"]
JSON_COLUMNS = {"input", "output", "data", "value"}
AWKWARD = "a\0b\\u0000\\\0\1\x010\ufffd\\ufffd\\u005c😀'\"ÉTÉ"


class Notes(Document):
    things: dict[str, Any] = {}


def connect(url):
    return psycopg.connect(url, autocommit=True, options="-c search_path=durable_agent")


def ask(url, sql, parameters=None):
    return Reader(lambda: connect(url)).query(sql, parameters)


def mirror(path, url):
    """The very rows of a DuckDB journal, so that even ids and times must agree."""
    Journal(url).close()
    columns = "pos, stream, seq, written_at, epoch, type, version, data, value, hash"
    with closing(duckdb.connect(path, read_only=True)) as file, connect(url) as link:
        link.execute("SET TimeZone = 'UTC'; TRUNCATE log, shared_values")
        for table, query in {
            f"log ({columns})": f"SELECT {columns} FROM log WHERE type <> 'value'",
            "shared_values": "SELECT hash, value FROM log WHERE type = 'value'",
        }.items():
            with link.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in file.execute(query).fetchall():
                    copy.write_row(row)


def live_through_much(journal):
    shop = Shop(journal)
    for story in (shop.forked, shop.delegated, shop.fulfilled, shop.hooked):
        story()
    shop.fulfil.run("8", session="Waits for a signal")

    @tool(needs_approval=False)
    def note(item: str, notes: Notes) -> dict:
        notes.things[item] = [item, 10**30, "long " * 1000 + "Ünique"]
        print("printed", item)
        return {"z": item, "a": 10**30}

    @tool(needs_approval=False)
    def fail(item: str) -> str:
        raise ValueError(f"Über {item}, only\0here")

    @task
    def hang() -> str:
        raise Interrupted("cut off")

    @workflow(journal=journal)
    def doubtful() -> str:
        return hang()

    assert doubtful.run(session="in doubt").status == "waiting"
    agent = shop.agent("awkward", tools=[note, fail, shop.pay])
    session = agent.run(f"use note {AWKWARD}\nuse note b use fail {AWKWARD}", session="é😀").session
    waiting = agent.run(f"use pay {AWKWARD}", session=session)
    agent.start("queued", session=session)
    session.fork(waiting.pending[0].number, name="😀" * 1000)
    session.fork(3, output=AWKWARD, name="replaced")
    with pytest.raises(RunFailed):
        shop.agent("broken", model=ScriptedModel([])).run("hi", session="broken")
    journal.close()


@pytest.fixture(scope="module")
def mirrored():
    return {}


@pytest.fixture(params=["sample", "eventful"])
def pair(request, mirrored, postgres, tmp_path):
    """A DuckDB journal, and a database with its events and the least helpful locale."""
    if request.param not in mirrored:
        path, url = tmp_path / "both.duckdb", postgres.new_database("TEMPLATE template0 LOCALE 'C'")
        if request.param == "sample":
            sample = TESTS / "formats/1.duckdb.gz"
            path.write_bytes(gzip.decompress(sample.read_bytes()))
        else:
            live_through_much(Journal(path))
        mirror(path, url)
        mirrored[request.param] = path, url
    path, url = mirrored[request.param]
    with closing(duckdb.connect(path, read_only=True)) as file:
        yield file, url


@pytest.fixture(scope="module")
def empty(postgres):
    url = postgres.new_database()
    Journal(url).close()
    return url


def comparable(columns, rows):
    def cell(column, value):
        if column in JSON_COLUMNS and value is not None:
            return encode(json.loads(value))
        if isinstance(value, float):
            return pytest.approx(value)
        return value.replace("\0", "\ufffd") if isinstance(value, str) else (type(value), value)

    return columns, [list(map(cell, columns, row)) for row in rows]


def test_views_agree(pair):
    file, url = pair
    for view in VIEWS:
        expected = file.sql(f"FROM {view}")
        assert comparable(*ask(url, f"FROM {view}")) == comparable(
            expected.columns, expected.fetchall()
        )


def test_totals_agree(pair):
    file, url = pair
    expected = sorted(file.execute(file_log.TOTALS).fetchall())
    assert comparable("abcdef", sorted(run_sql(url, TOTALS))) == comparable("abcdef", expected)


def test_search_agrees(pair):
    file, url = pair
    for text in ["", "PAY", "été", "üNIQUE", "über", "😀", "a\0b", AWKWARD, "%", "status", "dear"]:
        escaped = encode(text)[1:-1]
        expected = dict(file.execute(file_log.SEARCH, [escaped]).fetchall())
        assert dict(run_sql(url, SEARCH, {"text": escaped})) == expected, text


@pytest.mark.parametrize("pair", ["eventful"], indirect=True)
def test_nul_can_be_searched_for_and_looked_past(pair):
    _, url = pair
    assert run_sql(url, SEARCH, {"text": "only\\u0000HERE"})
    query = "SELECT without_nul(input) ->> 'item' FROM steps WHERE name = 'fail' AND session = ?"
    assert ask(url, query, ["é😀"])[1] == [(AWKWARD.replace("\0", "\ufffd"),)]
    assert ask(url, "SELECT steps FROM runs WHERE prompt = ?", [f"use pay {AWKWARD}"])[1]


@pytest.mark.parametrize("pair", ["eventful"], indirect=True)
def test_select_on_the_views_is_enough_with_any_search_path_and_time_zone(pair):
    _, url = pair
    run_sql(url, "CREATE ROLE onlooker; GRANT USAGE ON SCHEMA durable_agent TO onlooker")
    run_sql(url, f"GRANT SELECT ON {', '.join(VIEWS)} TO onlooker")
    with psycopg.connect(url) as link:
        link.execute("SET ROLE onlooker; SET search_path = ''; SET TimeZone = 'Asia/Tokyo'")
        for view in VIEWS:
            query = f"SELECT * FROM durable_agent.{view}"
            assert link.execute(query).fetchall() == run_sql(url, query)


keys = st.sampled_from(["a", "b", "0", "-", "a/b", "~1", "", '"', "\0", "\ufffd", AWKWARD])
texts = st.lists(keys, max_size=2).map(lambda ends: "long " * 9 + "".join(ends))
values = st.recursive(
    st.sampled_from([None, True, 1, 10**30, 1e-7, "null"]) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


def changed(value, draw):
    """Much the same, so that its patch reaches deep."""
    if draw(st.integers(0, 7)) == 7:
        return draw(values)
    if isinstance(value, str):
        return value + draw(keys)
    if not isinstance(value, list | dict):
        return value
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    pairs = [(key, changed(item, draw)) for key, item in pairs]
    at = draw(st.integers(0, len(pairs)))
    pairs[at : at + draw(st.integers(0, 1))] = draw(st.lists(st.tuples(keys, values), max_size=1))
    return dict(pairs) if isinstance(value, dict) else [item for _, item in pairs]


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_patches_give_a_documents_exact_text(empty, data):
    value = {"list": [1, [2], {"a": "long " * 9}], AWKWARD: data.draw(values)}
    patches = [[{"op": "replace", "path": "", "value": value}]]
    for _ in range(4):
        old, value = value, changed(value, data.draw)
        patches.append(list(_changes(old, value, "")))
    stored = run_sql(empty, "SELECT _document(%s)::text", [list(map(encode, patches))])
    assert stored == [(encode(value),)]


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SELECT ? AS a, ? * ? AS b, ? AS c, ? AS d LIMIT?", ["<b>", 200, 200, None, True, 1]),
        ("SELECT $2 AS a, $1 AS b, $2 AS c, ? AS d", (1.5, 10**12, "x")),
        ("SELECT $Tag AS a, $n + $n AS b", {"n": 2, "tag": "é"}),
        ("SELECT 'a' = ANY(?) AS a, ? AS b", [["a", "b"], datetime(2030, 1, 2)]),
        ("""SELECT '?;''$1' AS "$a?;", E'\\'?' AS b, $$?;$$ AS c, $x$ $$ $x$ AS d$1""", None),
        ("/* ? /* ; */ $a */ SELECT 7 % 4 AS a, '%s' LIKE '%' AS b, ? AS c; -- it's ?", [1]),
        ("SELECT sum(n::bigint) AS a, avg(n) AS b FROM (VALUES (1), (-3)) t (n)", []),
        ("""WITH t AS (SELECT '{"b":1,"a":[]}'::json AS a) SELECT a, a -> 'a' AS b FROM t""", {}),
        ("(SELECT 1 AS a WHERE false)", None),
    ],
)
def test_reader_answers_as_duckdb_does(empty, journal, sql, parameters):
    expected, found = journal.sql(sql, parameters), Journal(empty).sql(sql, parameters)
    assert repr((found.columns, [*found])) == repr((expected.columns, [*expected]))


def test_reader_compares_times_in_utc(empty, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    assert ask(empty, "SELECT timestamp '2030-01-01 12:00' = ?", [noon])[1] == [(True,)]


@pytest.mark.parametrize(
    ("sql", "parameters", "message"),
    [
        ("", None, "read-only"),
        ("DELETE FROM head", None, "read-only"),
        ("SELECT 1; COMMIT; DELETE FROM head", None, "read-only"),
        ("WITH gone AS (DELETE FROM head RETURNING 1) SELECT * FROM gone", None, "read-only"),
        ("SELECT * INTO copied FROM head", None, "read-only"),
        ("SELECT * FROM head FOR UPDATE", None, "read-only"),
        ("COPY head TO STDOUT", None, "read-only"),
        ("SELECT nothing FROM nowhere", None, "The views are"),
        ("SELECT 'unclosed", None, "The views are"),
        ("SELECT ?", [object()], "The views are"),
        ("SELECT ?", ["\ud800"], "The views are"),
        ("SELECT ?, ?", [1], r"are \$1, \$2, but it was given \$1"),
        ("SELECT $a", {"b": 1}, r"are \$a, but it was given \$b"),
        ("SELECT ?", "a", "a list or a dict"),
    ],
)
def test_reader_refuses(empty, sql, parameters, message):
    with pytest.raises(InvalidInput, match=message):
        ask(empty, sql, parameters)
    assert run_sql(empty, "SELECT count(*) FROM head") == [(1,)]


def sleepers(url):
    query = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = "
    return run_sql(url, query + "current_database()")


def while_asleep(url, act):
    def watch():
        until(lambda: sleepers(url))
        act()

    threading.Thread(target=watch, daemon=True).start()
    ask(url, "SELECT pg_sleep(60)")


def test_ctrl_c_cancels_the_query(empty):
    with pytest.raises(KeyboardInterrupt):
        while_asleep(empty, lambda: os.kill(os.getpid(), signal.SIGINT))
    assert sleepers(empty) == []


def test_lost_connection_is_not_blamed_on_the_query(empty):
    def hang_up():
        run_sql(empty, "SELECT pg_terminate_backend(%s)", sleepers(empty)[0])

    with pytest.raises(JournalError, match="connection to PostgreSQL was lost"):
        while_asleep(empty, hang_up)


@pytest.mark.parametrize("store", ["file", "postgres"])
@pytest.mark.parametrize("verdict", ["block", "rewrite"])
def test_steps_view_agrees_with_the_api_on_a_result_that_a_hook_has_reviewed(
    desk, url, store, verdict
):
    @hook("after_tool")
    def review(event):
        if verdict == "block":
            raise Block("Private.")
        return "something else"

    journal = Journal(url) if store == "postgres" else desk.journal
    step = desk.agent(journal=journal, hooks=[review]).run("use look salary").steps[2]
    [row] = journal.sql("SELECT status, output, error FROM steps WHERE kind = 'tool'")
    assert "did look" not in f"{row} {desk.requests}"
    assert (row[0], json.loads(row[1]), row[2]) == (step.status, step.output, step.error)
