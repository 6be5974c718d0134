"""Reads MCP server settings from the `mcpServers` JSON files of desktop apps and editors."""

import json
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._core.errors import InvalidInput, listing
from ..._text import read_text
from .address import Address, address_of

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|#[^\n]*|/\*[\s\S]*?\*/|[\xa0\u200b\ufeff]")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*(?:[\]}}]|\Z))")
_VARIABLE = re.compile(r"\$\{([^{}]*?)(?::-([^{}]*))?\}")
_URLS = ("url", "serverUrl", "httpUrl")
_TRANSPORTS = {"stdio": None, "local": None, "remote": None, "sse": "sse"} | dict.fromkeys(
    ("http", "streamablehttp"), "http"
)


def read_config(path: Path, chosen: Sequence[str]) -> tuple[dict[str, Address], list[str]]:
    """Return the addresses of the usable servers, and the names of all servers in the file."""
    entries = _servers(path, _parse(path))
    if unknown := [name for name in chosen if name not in entries]:
        raise InvalidInput(f"{path} has no server {unknown[0]!r}. It has {listing(entries)}.")
    # An editor keeps the file in a hidden folder of the project.
    home = path.parent.parent if path.parent.name in (".vscode", ".cursor") else path.parent
    found, problems = {}, []
    for name in chosen or entries:
        try:
            if not isinstance(entry := entries[name], dict):
                raise InvalidInput('Write it as {"command": ...} or {"url": ...}.')
            if chosen or not (_is(entry.get("disabled"), True) or _is(entry.get("enabled"), False)):
                found[name] = _address(entry, home)
        except InvalidInput as error:
            problems.append(f"{path}, server {name!r}: {error}")
    if problems and (chosen or not found):
        raise InvalidInput("\n".join(problems))
    for problem in problems:
        logging.getLogger("durable_agent").warning("%s That server is skipped.", problem)
    return found, [*entries]


def _is(value: object, truth: bool) -> bool:
    return str(value).lower() == str(truth).lower()


def _parse(path: Path) -> Any:
    """Parse lenient JSON. Comments and trailing commas become spaces, to keep line numbers."""

    def blank(found: re.Match[str]) -> str:
        return found[1] or re.sub(r"[^\n]", " ", found[0])

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) != value:
                raise InvalidInput(f"{path} has {key!r} twice in one object. Remove one.")
        return found

    text = _LAST_COMMA.sub(blank, _COMMENT.sub(blank, read_text(path)))
    try:
        # A snippet from a server's README often lacks the outer braces.
        whole = f"{{{text}}}" if text.lstrip().startswith('"') else text
        return json.loads(whole, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        fix = "Write each \\ of a path as \\\\." if "escape" in error.msg else "Correct the JSON."
        where = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"{path}, {where}: {error.msg}. {fix}") from None
    except RecursionError:
        raise InvalidInput(f"{path} is nested too deeply to be a list of servers.") from None


def _servers(path: Path, data: Any) -> dict[str, Any]:
    if isinstance(data, dict):
        if isinstance(data.get("mcp"), dict):
            data = data["mcp"]
        tables = [data[key] for key in ("mcpServers", "servers", "mcp_servers") if key in data]
        if not tables and any(_is_server(entry) for entry in data.values()):
            tables = [data]
        if any(tables) and all(isinstance(table, dict) for table in tables):
            notes = ("//", "$", "_comment")
            return {k: v for table in tables for k, v in table.items() if not k.startswith(notes)}
    raise InvalidInput(
        f'{path} names no servers. Write {{"mcpServers": {{"NAME": {{"command": ...}}}}}}.'
    )


def _is_server(entry: object) -> bool:
    return isinstance(entry, dict) and any(key in entry for key in ("command", *_URLS))


def _address(entry: dict[str, Any], home: Path) -> Address:
    filled_in: list[tuple[str, str]] = []
    predefined = {
        "workspaceFolder": home,
        "workspaceRoot": home,
        "workspaceFolderBasename": home.name,
        "userHome": Path.home(),
        "pathSeparator": os.sep,
        "/": os.sep,
    }

    def variable(found: re.Match[str]) -> str:
        name, default = found[1].removeprefix("env:"), found[2]
        if found[1] in predefined:
            return str(predefined[name])
        if name.startswith("input:"):
            name = re.sub(r"\W", "_", name.removeprefix("input:")).upper()
        if default is not None and not os.environ.get(name):
            return default
        if name not in os.environ:
            raise InvalidInput(f"{found[0]} has no value. Set the environment variable {name}.")
        filled_in.append((name, os.environ[name]))
        return os.environ[name]

    def fill(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: fill(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [json.dumps(w) if isinstance(w, int | float) else fill(w) for w in value]
        return _VARIABLE.sub(variable, value) if isinstance(value, str) else value

    if not _is_server(entry):
        raise InvalidInput(f'It has neither "command" nor "url", only {listing(entry)}.')
    if not any(entry.get(key) for key in ("command", *_URLS)):
        raise InvalidInput('Its "command" or "url" is empty. Fill it in.')
    if entry.get("envFile"):
        raise InvalidInput('"envFile" is not read. Put the variables in "env", as "${NAME}".')
    kind = entry.get("type") or entry.get("transport") or entry.get("transportType") or "stdio"
    if (spelt := re.sub(r"[-_ ]", "", str(kind).lower())) not in _TRANSPORTS:
        raise InvalidInput(f'Its type is "stdio", "http" or "sse", not {kind!r}.')
    command, arguments = fill(entry.get("command") or None), fill(entry.get("args") or [])
    if not isinstance(arguments, list):
        raise InvalidInput('"args" is a list, such as ["-y", "some-server"].')
    if isinstance(command, str):
        command = command.strip()
    if command and arguments:
        command = [*(command if isinstance(command, list) else [command]), *arguments]
    url = fill(next((entry[key] for key in _URLS if entry.get(key)), None))
    if url and not command:
        headers = fill(entry.get("headers"))
        return address_of(None, None, None, url, headers, _TRANSPORTS[spelt], (*filled_in,))
    cwd = home / Path(str(fill(entry.get("cwd") or "."))).expanduser()
    env = fill(entry.get("env") or entry.get("environment"))
    return address_of(command, cwd, env, url, None, None, (*filled_in,))
