"""The rows of a journal on PostgreSQL, as the COPY statements that `psql` would take."""

import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from durable_agent._storage.address import parse_url
from durable_agent._storage.postgres import schema
from durable_agent._storage.postgres.connection import connect

TABLES = ("head", "log", "shared_values")
_COLUMNS = """
SELECT string_agg(column_name, ', ' ORDER BY ordinal_position) FROM information_schema.columns
WHERE (table_schema, table_name) = ('durable_agent', %s)
"""
_COPY = re.compile(r"^(COPY (\w+) \((.*?)\) FROM stdin);\n(.*?)^\\\.$", re.M | re.S)


def dump(url):
    """Its first line names our migrations that the rows were written under."""
    text = f"-- {' '.join(path.name for path in sorted(schema.OURS.glob('*.sql')))}\n"
    with connect(parse_url(url)) as link:
        for table in TABLES:
            [(columns,)] = link.execute(_COLUMNS, [table])
            query = f"COPY (SELECT {columns} FROM {table} ORDER BY 1) TO STDOUT"
            with link.cursor().copy(query) as copy:
                text += f"COPY {table} ({columns}) FROM stdin;\n{b''.join(copy).decode()}\\.\n"
    return text


def restore(url, text):
    """Into the tables as they were then, so that opening it tests the later migrations."""
    with tempfile.TemporaryDirectory() as folder, connect(parse_url(url)) as link:
        for name in text.partition("\n")[0].split()[1:]:
            shutil.copy(schema.OURS / name, folder)
        with mock.patch.object(schema, "OURS", Path(folder)):
            schema.bring_up_to_date(link, parse_url(url), create=True)
        link.execute("DELETE FROM head")
        for statement, _, _, data in _COPY.findall(text):
            with link.cursor().copy(statement) as copy:
                copy.write(data)


def rows(text, table):
    [(columns, data)] = [found[2:] for found in _COPY.findall(text) if found[1] == table]
    names, lines = columns.split(", "), data.split("\n")[:-1]
    return [dict(zip(names, line.split("\t"), strict=True)) for line in lines]
