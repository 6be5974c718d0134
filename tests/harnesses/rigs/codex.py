"""Codex, from the `openai-codex` package, and the Responses API as it speaks it."""

import contextlib
import json
import uuid
from pathlib import Path

from durable_agent.testing import ToolCall
from support.both_apis import called, events, said
from support.server import Raw, Server, Stream, error, fault_in

CLASS = "Codex"
MODEL = "gpt-5.5"
_USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
_FREE_FORM = ("apply_patch", "exec")
_SETTINGS = """\
model_provider = "loopback"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
sandbox_mode = "danger-full-access"
allow_login_shell = false

[features]
apps = false
plugins = false
shell_snapshot = false

[model_providers.loopback]
name = "Loopback"
base_url = "{url}"
env_key = "LOOPBACK_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""


def install():
    """The `dev` extra has the program."""


def _text(content):
    return content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)


def _as_messages(body):
    messages = [{"role": "system", "content": body.get("instructions", "")}]
    for item in body["input"]:
        kind, role = item.get("type"), item.get("role")
        if kind in ("function_call_output", "custom_tool_call_output"):
            result = {"tool_call_id": item["call_id"], "content": _text(item["output"])}
            messages.append({"role": "tool", **result})
        elif kind == "message" and role != "assistant":
            text = _text(item["content"])
            if role == "user" and not text.startswith("<environment_context>"):
                messages.append({"role": "user", "content": text})
            else:
                messages[0]["content"] += f"\n{text}"
        elif kind in ("message", "function_call", "custom_tool_call"):
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            if kind == "message":
                messages[-1]["content"] += _text(item["content"])
                continue
            arguments = item.get("arguments") or json.dumps({"input": item.get("input")})
            function = {"name": item["name"], "arguments": arguments}
            call = {"id": item["call_id"], "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
    return messages


def _as_item(part):
    tag = uuid.uuid4().hex[:12]
    if isinstance(part, str):
        return said(part, tag)
    if part.name in _FREE_FORM:
        item = {"type": "custom_tool_call", "id": f"ctc_{tag}", "call_id": f"c{tag}"}
        return item | {"name": part.name, "input": part.arguments["input"]}
    namespace, _, name = part.name.rpartition(".")
    return called(name, part.arguments, tag, **({"namespace": namespace} if namespace else {}))


class _Responses(Server):
    def __init__(self, script):
        self.script, self.bodies = script, []
        super().__init__()

    def _answer(self, handler, body):
        if handler.path != "/v1/responses":
            return Raw(404, "Not Found")
        messages = _as_messages(body)
        self.bodies.append(body)
        self.requests.append(messages)
        if fault := fault_in(messages):
            return error(400, fault)
        reply = self.script(messages)
        if isinstance(reply, Raw | Stream):
            return reply
        items = [_as_item(part) for part in (reply if isinstance(reply, list) else [reply])]
        return events(*items, id=f"resp_{uuid.uuid4().hex}", usage=_USAGE)


def serve(script):
    return contextlib.closing(_Responses(script))


def prepare(url, home):
    folder = Path(home, ".codex")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text(_SETTINGS.format(url=url))
    return {"model": MODEL, "env": {"HOME": str(home), "LOOPBACK_API_KEY": "dummy-key-for-codex"}}


def command(text):
    return ToolCall("exec_command", {"cmd": text})


def write(path, text):
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
    return ToolCall("apply_patch", {"input": patch})


def read(path):
    """Codex reads files with commands."""


def notebook_tool(name, arguments):
    return ToolCall(name, arguments)
