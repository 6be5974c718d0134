"""Pi, from its makers' npm package, with a Node that is new enough."""

import contextlib
import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

from filelock import FileLock

from durable_agent.testing import ToolCall
from support.server import Raw, Server, Stream, error, fault_in, streamed

CLASS = "Pi"
PACKAGE, VERSION = "@earendil-works/pi-coding-agent", "1.10.0"
FOLDER = Path(__file__).parents[1] / "programs" / "pi"
PROGRAM = FOLDER / "node_modules" / ".bin" / "pi"
_NODE = FOLDER / "node" / "bin" / "node"
_INSTALLED = FOLDER / f"installed-{VERSION}"


def install():
    FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(FOLDER / "lock"):
        if not _NODE.exists():
            _install_node()
        if not _INSTALLED.exists():
            path = os.pathsep.join([str(_NODE.parent), os.environ["PATH"]])
            npm = shutil.which("npm", path=path)
            assert npm, "Pi's tests need npm. Install it."
            flags = ["--no-save", "--no-package-lock", "--ignore-scripts", "--no-audit"]
            arguments = [npm, "install", "--prefix", FOLDER, *flags, f"{PACKAGE}@{VERSION}"]
            subprocess.run(arguments, env=os.environ | {"PATH": path}, check=True)
            _INSTALLED.touch()


def _install_node():
    shutil.rmtree(FOLDER / "node", ignore_errors=True)
    if node := shutil.which("node"):
        version = subprocess.check_output([node, "--version"], text=True).lstrip("v")
        if [int(part) for part in version.split(".")[:2]] >= [22, 19]:
            # The sealed PATH is short, and a version manager's shim needs the real home folder.
            real = subprocess.check_output([node, "-p", "process.execPath"], text=True).strip()
            _NODE.parent.mkdir(parents=True)
            _NODE.symlink_to(real)
            return
    micromamba = shutil.which("micromamba")
    assert micromamba, "Pi needs Node 22.19 or newer. Install that, or micromamba to fetch it."
    channel = ["--override-channels", "-c", "conda-forge"]
    create = [micromamba, "create", "-y", "-q", "-p", FOLDER / "node"]
    subprocess.run([*create, *channel, "nodejs>=22.19,<23"], check=True)


def _plain(message):
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)
    return message | {"content": text}


class _Server(Server):
    def __init__(self, script):
        self._script = script
        super().__init__()

    def _answer(self, handler, body):
        messages = [_plain(message) for message in body["messages"]]
        self.requests.append(messages)
        if fault := fault_in(messages):
            return error(400, fault)
        reply = self._script(messages)
        return reply if isinstance(reply, Raw | Stream) else streamed(reply, uuid.uuid4().hex[:8])


def serve(script):
    return contextlib.closing(_Server(script))


def prepare(url, home):
    folder = Path(home) / ".pi" / "agent"
    folder.mkdir(parents=True, exist_ok=True)
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "$LOOPBACK_API_KEY"}
    providers = {"loopback": provider | {"models": [{"id": "scripted"}]}}
    settings = {"enableAnalytics": False, "cacheWarming": "off", "retry": {"enabled": False}}
    (folder / "models.json").write_text(json.dumps({"providers": providers}))
    (folder / "settings.json").write_text(json.dumps(settings))
    env = {
        "HOME": str(home),
        "PATH": os.pathsep.join([str(_NODE.parent), "/usr/bin", "/bin"]),
        "LOOPBACK_API_KEY": "dummy-key-0123456789",
        "NODE_COMPILE_CACHE": str(FOLDER / "compiled"),
        "PI_OFFLINE": "1",
        "PI_SKIP_VERSION_CHECK": "1",
        "PI_TELEMETRY": "0",
    }
    return {"command": str(PROGRAM), "model": "loopback/scripted", "env": env}


def command(text):
    return ToolCall("bash", {"command": text})


def write(path, text):
    return ToolCall("write", {"path": str(path), "content": text})


def read(path):
    return ToolCall("read", {"path": str(path)})


def notebook_tool(name, arguments):
    return ToolCall(name, arguments)
