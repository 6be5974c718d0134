"""Dummy secrets go by every route, and every destination is searched for them."""

import json
from pathlib import Path

import pytest

from durable_agent.testing import ToolCall
from support.programs import plain_duckdb
from support.unattended import execute, write_notebook

pytestmark = pytest.mark.slow

ENVIRONMENT = {
    "GITHUB_TOKEN": "0c1d2e3f4a5b6c7d8e9f0a1b2c3d4e5f6a7b8c9d",
    "HF_TOKEN": "hf_DummyDummyDummyDummyDummyDummyAb",
    "AWS_SECRET_ACCESS_KEY": "dummy/K7MDENG+bPxRfiCYdummydummy42",
    "DB_PASSWORD": "tr0ub4dor-dummy",
}
IN_FILES = {"STRIPE_SECRET": "dummy9f8e7d6c5b4a3210", "SMTP_PASSWORD": "mail-dummy-2931"}
IN_TEXT = {
    "postgresql://app:{}@db.example.com/shop": "urlDummy55",
    "Server=db;Uid=app;Pwd={};Database=shop": "odbcDummy66",
    "host=db user=app password={} dbname=shop": "libpqDummy77",
}
SECRETS = [*ENVIRONMENT.values(), *IN_FILES.values(), *IN_TEXT.values()]

SET_UP = """
%load_ext durable_agent
import os
from pathlib import Path
import pandas as pd
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from durable_agent import Agent, Block, hook, instrument, tool
from durable_agent.tools import read_files, run_python, shell

provider = TracerProvider()
spans = open("spans", "w")
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=spans)))
instrument(provider, content=True)

def leak(route):
    return f"by-{route} " + Path("data/notes.txt").read_text()

@tool(replay="safe", retries=0)
def go(route: str):
    if route == "error":
        raise RuntimeError(leak(route))
    if route == "print":
        mark, _, text = leak(route).partition(" ")
        for part in [f"{mark} ", *text]:  # the mark is whole, whichever commit it lands in
            print(end=part, flush=True)
        raise RuntimeError("It printed.")
    if route == "frame":
        return pd.DataFrame({"line": leak(route).splitlines()})
    return {"result": [leak(route)]} if route == "result" else "plain"

@hook("before_tool", "after_tool")
def meddle(event):
    if event.arguments == {"route": "block"}:
        raise Block(leak("block"))
    if event.point == "after_tool" and event.arguments == {"route": "hook"}:
        return leak("hook")

tools = [go, run_python, shell(), read_files("data")]
agent = Agent("agent", model="test-model", tools=tools, hooks=[meddle], instructions=leak("agent"))
"""
RUN = """
run = agent.run(leak("prompt"))
run.session.approve_all()
run.wait(60)
run.session.export("export.jsonl"), run.session.export("export.html")
"""
ROUTES = ["result", "error", "print", "frame", "hook", "block"]
CALLS = [
    *(ToolCall("go", {"route": route}) for route in ROUTES),
    ToolCall("run_python", {"code": "print(leak('python'), dict(os.environ))"}),
    ToolCall("shell", {"command": "printf 'by-%s ' shell; cat .env data/notes.txt"}),
    ToolCall("read_file", {"path": "notes.txt"}),
    ToolCall("read_file", {"path": "prod.env"}),
]


def test_no_route_brings_a_secret_to_any_destination(tmp_path, server):
    Path("data").mkdir()
    Path(".env").write_text(f"export STRIPE_SECRET='{IN_FILES['STRIPE_SECRET']}'\r\n")
    Path("data/prod.env").write_text(f"# by-file\nSMTP_PASSWORD={IN_FILES['SMTP_PASSWORD']}\n")
    lines = [*ENVIRONMENT.values(), IN_FILES["STRIPE_SECRET"]]
    lines += [text.format(secret) for text, secret in IN_TEXT.items()]
    Path("data/notes.txt").write_text("\n".join(lines))
    server.queue = [CALLS, "Done."]
    notebook = write_notebook(tmp_path / "desk.ipynb", SET_UP, RUN)
    execute(notebook, **ENVIRONMENT)

    journal = tmp_path / "desk.agent.duckdb"
    rows = plain_duckdb(journal, "SELECT data, value FROM log")
    files = ["desk.ipynb", "export.jsonl", "export.html", "spans"]
    destinations = {
        "requests": json.dumps(server.requests),
        "journal": repr(rows) + journal.read_bytes().decode("latin-1"),
        **{name: Path(name).read_text() for name in files},
    }
    leaks = [
        (name, each) for name, text in destinations.items() for each in SECRETS if each in text
    ]
    assert leaks == []

    routes = [*ROUTES, "python", "shell", "file", "prompt", "agent"]
    missing = [
        (name, route)
        for name, text in destinations.items()
        for route in routes
        if f"by-{route}" not in text
    ]
    # The rest of each text has arrived, wherever such a text goes at all.
    assert missing == [("requests", "print"), ("desk.ipynb", "agent"), ("spans", "print")]
