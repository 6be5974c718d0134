"""Runs a user's query on PostgreSQL, with the same parameter syntax and result types as DuckDB."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types.numeric import Int4
from psycopg.types.string import TextLoader

from ..._core.errors import InvalidInput, JournalError

_READ_ONLY = "journal.sql() is read-only, and takes one SELECT. Nothing was run."
_BEGINNINGS = ("select", "with", "values", "table", "from", "(")

# The views' times are UTC. JIT is off because compiling their plans takes longer than it saves.
_BEGIN = """
BEGIN READ ONLY;
SET LOCAL TimeZone = 'UTC'; SET LOCAL jit = off; SET LOCAL standard_conforming_strings = on
"""

_TOKEN = re.compile(
    r"""
      (?P<blank> \s+ | --[^\n\r]* | /\* )
    | [eE]'(?: [^'\\] | \\. | '' )*' | '[^']*' | "[^"]*"
    | (?P<tag> \$ (?: [^\W\d]\w* )? \$ ) .*? (?P=tag)
    | (?P<parameter> \?[0-9]* | \$\w+ )
    | \w[\w$]*
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


class Reader:
    """A connection that runs one user query, on the user's thread."""

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self._connect = connect

    def query(self, sql: str, parameters: object) -> tuple[list[str], list[tuple[Any, ...]]]:
        statement, names = _translate(_without_nul(sql))
        values = _in_order(names, parameters)
        # Closing rolls back. On Ctrl-C, psycopg first has the server cancel the query.
        with closing(self._connect()) as connection:
            try:
                return _fetch(connection, statement, values)
            except psycopg.errors.ReadOnlySqlTransaction:
                raise InvalidInput(_READ_ONLY) from None
            except (psycopg.Error, UnicodeError) as error:
                if connection.closed:
                    raise JournalError(
                        f"The connection to PostgreSQL was lost during the query: {error}\n"
                        "Nothing was written. Run the query again."
                    ) from None
                raise InvalidInput(
                    f"{error}\nThe views are sessions, runs, steps, events and documents."
                ) from None


def _fetch(
    connection: psycopg.Connection[Any], statement: str, values: list[object]
) -> tuple[list[str], list[tuple[Any, ...]]]:
    connection.adapters.register_loader("json", TextLoader)
    connection.adapters.register_loader("jsonb", TextLoader)
    connection.adapters.register_loader("numeric", _NumberLoader)
    connection.execute(_BEGIN, prepare=False)
    # Always prepare the query. The server refuses to prepare two statements, so no statement can
    # follow a COMMIT that our check missed.
    connection.prepare_threshold = 0
    cursor = psycopg.RawCursor(connection).execute(statement, values)
    return [column.name for column in cursor.description or ()], cursor.fetchall()


class _NumberLoader(Loader):
    """Loads `numeric`, the type of integer sums and means, as int or float, as DuckDB does."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


def _tokens(sql: str) -> Iterator[tuple[str | None, str]]:
    """Yield the kind and text of each token. Only the kinds "blank" and "parameter" matter."""
    start = 0
    while found := _TOKEN.match(sql, start):
        end = _end_of_comment(sql, start) if found[0] == "/*" else found.end()
        yield found.lastgroup, sql[start:end]
        start = end


def _end_of_comment(sql: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(sql)


def _translate(sql: str) -> tuple[str, list[str]]:
    """Rewrite parameters as `$1`, `$2`…, and also return their original names or numbers."""
    tokens = list(_tokens(sql))
    words = [text.lower() for kind, text in tokens if kind != "blank"]
    while words[-1:] == [";"]:
        words.pop()
    if not words or words[0] not in _BEGINNINGS or ";" in words:
        raise InvalidInput(_READ_ONLY)
    pieces = ["SELECT * "] if words[0] == "from" else []
    places: dict[str, int] = {}
    highest = 0
    for kind, text in tokens:
        if kind == "parameter":
            name = text[1:].lower() or str(highest + 1)
            if name.isdecimal():
                highest = max(highest, int(name))
            # Unlike `LIMIT?`, `LIMIT$1` would be one word.
            text = f" ${places.setdefault(name, len(places) + 1)} "
        pieces.append(text)
    return "".join(pieces), list(places)


def _in_order(names: list[str], parameters: object) -> list[object]:
    if isinstance(parameters, Mapping):
        given = {str(name).lower(): value for name, value in parameters.items()}
    elif isinstance(parameters, Sequence) and not isinstance(parameters, str | bytes):
        given = {str(number): value for number, value in enumerate(parameters, 1)}
    elif parameters is None:
        given = {}
    else:
        raise InvalidInput(f"A query's parameters are a list or a dict, not {parameters!r}.")
    if given.keys() != set(names):
        wanted, got = (", ".join(f"${name}" for name in some) or "none" for some in (names, given))
        raise InvalidInput(
            f"The query's parameters are {wanted}, but it was given {got}. Nothing was run."
        )
    return [_adapted(given[name]) for name in names]


def _adapted(value: object) -> object:
    match value:
        case str():
            return _without_nul(value)
        case list() | tuple():
            return [_adapted(item) for item in value]
        case int() if not isinstance(value, bool) and abs(value) < 2**31:
            return Int4(value)  # psycopg would choose smallint, in which 200 * 200 overflows
        case _:
            return value


def _without_nul(text: str) -> str:
    """Replace NUL characters in the same way as the views' text columns."""
    return text.replace("\0", "\ufffd")
