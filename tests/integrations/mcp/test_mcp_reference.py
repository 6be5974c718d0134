"""The MCP project's own servers, which `scripts/test.py` installs."""

import base64
import os
import shutil

import pytest

from durable_agent import Journal, MCPTools
from support.mcp_servers import caller, calls_of, free_port, listening, made
from support.paths import TESTS
from support.waiting import until

pytestmark = pytest.mark.slow

HOME = TESTS / "reference_servers"
LONG = "trigger-long-running-operation"
# One of the others would fetch from the web.
USED = ["echo", "get-env", "get-resource-links", "get-structured-content", "get-tiny-image", LONG]


def reference(name):
    program = HOME / "node_modules" / "@modelcontextprotocol" / f"server-{name}/dist/index.js"
    if not (shutil.which("node") and program.exists()):
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing(f"Install Node, and run `npm ci` in {HOME}.")
    return [shutil.which("node"), "--require", str(HOME / "loopback.cjs"), str(program)]


def events(kind):
    rows = Journal("durable_agent.duckdb").sql("FROM events")
    return [row for row in map(str, rows) if kind in row]


def test_everything_over_stdio():
    options = {"include": USED, "needs_approval": False, "env": {"SHOP_TOKEN": "tiger-lily"}}
    with MCPTools(command=reference("everything"), **options) as tools:
        assert tools.names == USED
        echo, weather, links, env, image = made(
            tools,
            ("echo", {"message": "hé"}),
            ("get-structured-content", {"location": "Chicago"}),
            ("get-resource-links", {"count": 1}),
            "get-env",
            "get-tiny-image",
        )
    assert echo.output == "Echo: hé"
    assert weather.output.keys() == {"temperature", "conditions", "humidity"}
    assert "](demo://" in links.output
    assert '"SHOP_TOKEN": "[redacted]"' in env.output
    assert "[image 1]" in image.output
    assert "data:image/png;base64,iVBOR" in str(image.session.messages)


def test_everything_over_http_killed_in_mid_call_and_restarted():
    port = free_port()
    command, env = [*reference("everything"), "streamableHttp"], {"PORT": str(port)}
    with listening(command, port, env=env) as server:
        tools = MCPTools(url=f"http://127.0.0.1:{port}/mcp", include=USED, needs_approval=False)
        run = caller([tools], (LONG, {"duration": 60, "steps": 600})).start("go")
        until(lambda: events("1/600"), pause=0.1)
        server.kill()
        (step,) = calls_of(run.wait())
        assert (step.status, step.attempts) == ("interrupted", 1)
    # The new server has never heard of our session.
    with listening(command, port, env=env), tools:
        (step,) = made(tools, ("echo", {"message": "back"}))
        assert (step.output, step.attempts) == ("Echo: back", 1)


def test_everything_over_the_older_sse():
    port = free_port()
    with (
        listening([*reference("everything"), "sse"], port, env={"PORT": str(port)}),
        MCPTools(url=f"http://127.0.0.1:{port}/sse", include=USED, safe=["echo"]) as tools,
    ):
        assert made(tools, ("echo", {"message": "old"}))[0].output == "Echo: old"


def test_filesystem_reads_unasked_and_writes_once_approved(tmp_path):
    (folder := tmp_path / "files").mkdir()
    (folder / "a.txt").write_text("alpha")
    (folder / "dot.gif").write_bytes(base64.b64decode("R0lGODlhAQABAAAAACwAAAAAAQABAAACAkwBADs="))
    with MCPTools(command=[*reference("filesystem"), folder], trust_hints=True) as tools:
        run = caller(
            [tools],
            ("read_text_file", {"path": str(folder / "a.txt")}),
            ("read_media_file", {"path": str(folder / "dot.gif")}),
            ("read_text_file", {"path": str(folder / "missing.txt")}),
            ("write_file", {"path": str(folder / "b.txt"), "content": "beta"}),
        ).run("go")
        read, image, missing, write = calls_of(run)
        told = [m["content"] for m in run.session.messages if m["role"] == "tool"]
        assert (read.output, told[0]) == ({"content": "alpha"}, "alpha")
        assert image.output == "[image 1]"
        assert (missing.status, write.status) == ("failed", "waiting")
        assert not (folder / "b.txt").exists()
        run.session.approve(write)
        run.wait()
    assert (folder / "b.txt").read_text() == "beta"
