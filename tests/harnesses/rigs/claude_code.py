"""Claude Code as its SDK bundles it, and an Anthropic Messages server on loopback."""

import contextlib
import importlib.util
import json
import re
import uuid

from durable_agent.testing import ToolCall
from support.server import Raw, Server, fault_in

CLASS = "ClaudeCode"
KEY = "sk-ant-dummy-0123456789"
_REMINDER = re.compile(r"<system-reminder>.*?</system-reminder>\s*", re.DOTALL)


def install():
    assert importlib.util.find_spec("claude_agent_sdk"), 'Run: pip install -e ".[dev]"'


def prepare(url, home):
    env = {
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }
    return {"env": env}


def command(text):
    return ToolCall("Bash", {"command": text})


def write(path, text):
    return ToolCall("Write", {"file_path": str(path), "content": text})


def read(path):
    return ToolCall("Read", {"file_path": str(path)})


def notebook_tool(name, arguments):
    return ToolCall(f"mcp__notebook__{name}", arguments)


@contextlib.contextmanager
def serve(script):
    with contextlib.closing(Messages(script)) as server:
        yield server


def refusal(status, message, kind="invalid_request_error"):
    return Raw(status, {"type": "error", "error": {"type": kind, "message": message}})


class Messages(Server):
    def __init__(self, script):
        super().__init__()
        self.url = self.url.removesuffix("/v1")
        self.script, self.bodies = script, []

    def _answer(self, handler, body):
        if handler.path.partition("?")[0] != "/v1/messages":
            return refusal(404, "Not found", "not_found_error")
        if not body.get("tools"):
            return streamed("A side request.", body["model"])
        messages = _as_chat(body)
        self.bodies.append(body)
        self.requests.append(messages)
        if fault := fault_in(messages):
            return refusal(400, fault)
        reply = self.script(messages)
        return reply if isinstance(reply, Raw) else streamed(reply, body["model"])


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content):
    return "\n".join(block["text"] for block in _blocks(content) if block["type"] == "text")


def _spoken(content):
    """Without the notes that the program adds for its model."""
    return _REMINDER.sub("", _text(content)).strip()


def _as_chat(body):
    messages = [{"role": "system", "content": _text(body.get("system", ""))}]
    for message in body["messages"]:
        blocks = _blocks(message["content"])
        if message["role"] == "system":
            messages[0]["content"] += "\n" + _text(blocks)
        elif message["role"] == "assistant":
            calls = [_as_call(block) for block in blocks if block["type"] == "tool_use"]
            reply = {"role": "assistant", "content": _text(blocks)}
            messages.append(reply | ({"tool_calls": calls} if calls else {}))
        else:
            # This API takes results in any order, and joins prompts that follow one another.
            order = [call["id"] for call in messages[-1].get("tool_calls", ())]
            results = [block for block in blocks if block["type"] == "tool_result"]
            results.sort(key=lambda b: [*order, b["tool_use_id"]].index(b["tool_use_id"]))
            messages += [_as_result(block) for block in results]
            prompts = [_spoken([block]) for block in blocks]
            messages += [{"role": "user", "content": prompt} for prompt in prompts if prompt]
    return messages


def _as_call(block):
    function = {"name": block["name"], "arguments": json.dumps(block["input"])}
    return {"id": block["id"], "type": "function", "function": function}


def _as_result(block):
    text = _spoken(block.get("content", ""))
    return {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}


def streamed(reply, model):
    parts = reply if isinstance(reply, list) else [reply]
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {"model": model, "content": [], "usage": {"input_tokens": 10, "output_tokens": 1}}
    events = [{"type": "message_start", "message": message}]
    for index, part in enumerate(parts):
        if isinstance(part, ToolCall):
            id = f"toolu_{uuid.uuid4().hex}"
            block = {"type": "tool_use", "id": id, "name": part.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(part.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    reason = "tool_use" if any(isinstance(part, ToolCall) for part in parts) else "end_turn"
    events += [
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Raw(200, text, {"Content-Type": "text/event-stream"})
