"""OpenCode, from its makers' npm package for this platform, and a Chat Completions server."""

import contextlib
import json
import platform
import subprocess
from pathlib import Path

from durable_agent.testing import ToolCall
from support.server import Raw, Server, Stream, error, fault_in, streamed

CLASS = "OpenCode"
VERSION = "1.19.5"
# `opencode-ai` only chooses among these, in a script that runs the program.
_PACKAGE = "opencode-linux-" + ("arm64" if platform.machine() == "aarch64" else "x64")
_FOLDER = Path(__file__).parents[1] / "programs" / "opencode"
_INSTALLED = _FOLDER / "node_modules" / _PACKAGE
_TURNED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")

# A process that lives for seconds gains nothing from its optimising compiler or parallel collector.
_BRIEF_LIFE = {"BUN_JSC_useDFGJIT": "0", "BUN_JSC_numberOfGCMarkers": "1"}


def install():
    manifest = _INSTALLED / "package.json"
    if manifest.exists() and json.loads(manifest.read_text())["version"] == VERSION:
        return
    _FOLDER.mkdir(parents=True, exist_ok=True)
    plain = ["--no-save", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
    npm = ["npm", "install", "--prefix", _FOLDER, *plain, f"{_PACKAGE}@{VERSION}"]
    subprocess.run(npm, check=True)


def _as_text(message):
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text", "") for part in content)
    return message | {"content": content}


class _Model(Server):
    def __init__(self, script):
        super().__init__()
        self._script, self.tools = script, []

    def _answer(self, handler, body):
        messages = [_as_text(message) for message in body["messages"]]
        self.requests.append(messages)
        self.tools = [tool["function"] for tool in body.get("tools", ())]
        if fault := fault_in(messages):
            return error(400, fault)
        reply = self._script(messages)
        return reply if isinstance(reply, Raw | Stream) else streamed(reply, len(self.requests))


def serve(script):
    return contextlib.closing(_Model(script))


def prepare(url, home, **more):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": "{env:LOOPBACK_API_KEY}"},
        "models": {"scripted": {}, "gpt-scripted": {}},
    }
    settings = {"provider": {"loopback": provider}, "enabled_providers": ["loopback"], **more}
    folder = Path(home, ".config", "opencode")
    # Before it loads a plugin, it waits for npm to fetch this, unless the lock says that it has.
    (folder / "node_modules").mkdir(parents=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": VERSION}}}}
    (folder / "package-lock.json").write_text(json.dumps(lock))
    (folder / "opencode.json").write_text(json.dumps(settings))
    (folder / "catalogue.json").write_text("{}")  # Its own takes seconds to read, at each start.
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in _TURNED_OFF}
    env["OPENCODE_MODELS_PATH"] = str(folder / "catalogue.json")
    env |= _BRIEF_LIFE
    env |= {"HOME": str(home), "LOOPBACK_API_KEY": "sk-dummy-opencode-0123456789"}
    return {"command": str(_INSTALLED / "bin/opencode"), "model": "loopback/scripted", "env": env}


def command(text):
    return ToolCall("bash", {"command": text})


def write(path, text):
    return ToolCall("write", {"filePath": path, "content": text})


def read(path):
    return ToolCall("read", {"filePath": path})


def notebook_tool(name, arguments):
    return ToolCall(f"notebook_{name}", arguments)
