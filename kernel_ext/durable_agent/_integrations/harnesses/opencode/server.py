"""Configures and calls `opencode serve`, with our plugin, a loopback port and a password."""

import asyncio
import base64
import http.client
import json
import os
import secrets
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ...._core.errors import DurableAgentError, InvalidInput, NotFound

ARGUMENTS = ("serve", "--hostname", "127.0.0.1", "--port", "0")
_PLUGIN = Path(__file__).with_name("plugin.js")
_USER = "opencode"


class Server:
    def __init__(self, cwd: Path, env: Mapping[str, str]) -> None:
        self._cwd, self._password = cwd, secrets.token_urlsafe(24)
        self.port: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        theirs = {**os.environ, **env}
        ours = {
            # OpenCode's own database may be ahead of the journal, or in use by another fork.
            "OPENCODE_DB": ":memory:",
            "OPENCODE_CONFIG_CONTENT": _settings(theirs.get("OPENCODE_CONFIG_CONTENT") or "{}"),
            "OPENCODE_SERVER_USERNAME": _USER,
            "OPENCODE_SERVER_PASSWORD": self._password,
            # Code mode would put calls of MCP tools inside one call of a script.
            "OPENCODE_EXPERIMENTAL_CODE_MODE": "false",
        }
        self.env = {**env, **ours, "PWD": str(cwd)}
        self.shell_env = {name: theirs.get(name, "") for name in ours}
        """The user's values of the variables that we override, for the model's shell commands."""

    async def request(self, method: str, path: str, body: object = None) -> Any:
        port = await asyncio.shield(self.port)
        return await asyncio.to_thread(self._request, port, method, path, body)

    def _request(self, port: int, method: str, path: str, body: object) -> Any:
        login = base64.b64encode(f"{_USER}:{self._password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        target = f"{path}?{urlencode({'directory': self._cwd})}"
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(method, target, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        if response.status >= 300:
            kind = NotFound if response.status == 404 else DurableAgentError
            raise kind(f"OpenCode answered {path} with {response.status}: {text:.600}")
        return json.loads(text or "null")


def _settings(theirs: str) -> str:
    """Add our settings to the user's OPENCODE_CONFIG_CONTENT, which overrides their files.

    Our plugin comes last, so that it sees what the other plugins have changed.
    """
    try:
        settings = json.loads(theirs)
        return json.dumps(
            settings
            | {
                "plugin": [*settings.get("plugin", []), _PLUGIN.as_uri()],
                "snapshot": False,
                "experimental": settings.get("experimental", {}) | {"continue_loop_on_deny": True},
            }
        )
    except (ValueError, TypeError, AttributeError):
        raise InvalidInput(
            "OPENCODE_CONFIG_CONTENT must be a JSON object, with no comments, so that the gate's "
            "plugin can be added to it."
        ) from None
