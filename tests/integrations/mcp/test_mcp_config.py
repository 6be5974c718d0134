"""What `MCPTools` is given, in code and in `mcpServers` files. No server starts here."""

import json
import sys
from pathlib import Path

import pytest

from durable_agent import InvalidInput, MCPTools
from durable_agent._integrations.mcp.config import read_config

URL = "http://127.0.0.1:9/mcp"
SERVERS = """{
    // Ours.
    "files": {
      "command": " ${PROGRAM} ",  /* from the environment, */
      "args": ["--port", 80, "${workspaceFolder}/dätä", "a,]//b",],
      "env": {"KEY": "${env:SHOP_KEY}", "LEVEL": "${UNSET:-info}", "DEBUG": true},
    },
    "web": {"type": "streamable-http", "url": "http://127.0.0.1:9/sse",
            "headers": {"Authorization": "Bearer ${input:shop-key}"}},
    "off": {"command": "${UNSET}", "disabled": true},
}"""


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("PROGRAM", sys.executable)
    monkeypatch.setenv("SHOP_KEY", "sesame")


def read(text, *chosen, encoding="utf-8", path="mcp.json"):
    file = Path(path).absolute()
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode(encoding))
    return read_config(file, chosen)[0]


@pytest.mark.parametrize(
    ("form", "encoding", "ending"),
    [
        ('{"mcpServers": @}', "utf-8", "\n"),
        ('{"inputs": [], "servers": @,}', "utf-8-sig", "\r\n"),
        ('{"editor.tabSize": 2, "mcp": {"servers": @}}', "utf-16", "\r\n"),
        ('"mcpServers": @,', "utf-16-be", "\r"),
        ("\n\n@", "utf-8", "\n"),
    ],
)
def test_a_file_reads_the_same_however_it_is_written(form, encoding, ending, tmp_path):
    text = form.replace("@", SERVERS).replace("\n", ending)
    files, web = read(text, encoding=encoding, path=".vscode/mcp.json").values()
    assert files.command == (sys.executable, "--port", "80", f"{tmp_path}/dätä", "a,]//b")
    assert dict(files.env) == {"KEY": "sesame", "LEVEL": "info", "DEBUG": "true"}
    assert files.cwd == tmp_path
    assert (web.sse, web.headers) == (False, (("Authorization", "Bearer sesame"),))


def test_a_whole_command_line_is_split_and_variables_in_it_are_secrets():
    (found,) = read('{"a": {"command": "${PROGRAM} -m \'my server\' ${SHOP_KEY}"}}').values()
    assert found.command == (sys.executable, "-m", "my server", "sesame")
    assert found.secrets.in_result(["open sesame"]) == ["open [redacted]"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{\n/* a\nb */ "a": {"command": "C:\\Users"}}', r"line 3, .*Write each \\ of a path"),
        ('{"a": {"url": "x"}\n"b": {}}', "line 2, column 1"),
        ('{"a": {"url": "x"}, "a": {"url": "y"}}', "'a' twice"),
        ("", "line 1"),
        ("[]", "names no servers"),
        ('{"mcpServers": {}}', "names no servers"),
        ('{"servers": {"a": "npx"}}', "server 'a': Write it as"),
        ('{"servers": {"a": {"comand": "x"}}}', "only 'comand'"),
        ('{"a": {"command": "${UNSET}"}}', "Set the environment variable UNSET"),
        ('{"a": {"command": "${PROGRAM}", "args": "-V"}}', '"args" is a list'),
        ('{"a": {"command": "${PROGRAM}", "envFile": ".env"}}', '"envFile" is not read'),
        (json.dumps({"a": {"url": URL, "type": "ws"}}), "not 'ws'"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(text, said):
    with pytest.raises(InvalidInput, match=rf"mcp\.json.*{said}"):
        read(text)


def test_masking_finds_the_key_in_a_value_and_spares_ordinary_words():
    env = {
        "DB": "pg://me:postgres@host/x",
        "USE_AUTH": "false",
        "LEVEL": "debug",
        "DIR": str(Path.cwd()),
    }
    (found,) = read(json.dumps({"a": {"command": sys.executable, "env": env}})).values()
    spared = f"postgresql false {Path.cwd()}"
    assert found.secrets.in_result({"postgres": f"{spared} debug"}) == {
        "[redacted]": f"{spared} debug"
    }
    assert found.secrets.in_error(f"{spared} debug") == f"{spared} [redacted]"


def test_server_that_cannot_be_used_is_named_and_the_others_load(tmp_path, caplog):
    servers = {
        "unfinished": {"url": ""},
        "files": {"command": sys.executable, "args": ["${workspaceFolderBasename}"]},
    }
    found = read(json.dumps({"mcpServers": servers}))
    assert {name: each.command for name, each in found.items()} == {
        "files": (sys.executable, tmp_path.name)
    }
    assert "'unfinished'" in caplog.text


def test_servers_are_chosen_by_name():
    assert [*read(SERVERS, "web")] == ["web"]
    with pytest.raises(InvalidInput, match=r"no server 'wbe'\. It has 'files', 'web', 'off'"):
        read(SERVERS, "wbe")
    assert read(SERVERS, encoding="cp1252") == read(SERVERS)
    with pytest.raises(InvalidInput, match="cannot be read"):
        MCPTools.from_config("missing.json")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "either command"),
        ({"command": ["x"], "url": URL}, "either command"),
        ({"command": []}, "a list of text"),
        ({"command": ["no-such-program --key sesame"]}, "'no-such-program' was not found"),
        ({"command": [sys.executable], "cwd": "missing"}, "does not exist"),
        ({"command": [sys.executable], "headers": {"A": "sesame"}}, "go with url"),
        ({"command": [sys.executable], "env": {"KEY": None}}, "KEY is None"),
        ({"command": [sys.executable], "env": ["KEY=sesame"]}, "env is a dict"),
        ({"url": "127.0.0.1/sesame"}, "begins with http"),
        ({"url": URL, "headers": {"Key": "open\nsesame"}}, "cannot be sent"),
        ({"url": URL, "headers": {"Key: sesame": ""}}, "not legal"),
        ({"url": URL, "safe": True}, "safe is a list"),
        ({"url": URL, "needs_approval": 1}, "needs_approval is a bool"),
        ({"url": URL, "trust_hints": "no"}, "True or False"),
        ({"url": URL, "timeout": 0}, "above zero"),
    ],
)
def test_bad_options_are_refused_without_quoting_a_secret(options, said):
    with pytest.raises(InvalidInput, match=said) as refused:
        MCPTools(**options)
    assert "sesame" not in str(refused.value)


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(InvalidInput, match="pip install 'mcp"):
        MCPTools(url=URL)
