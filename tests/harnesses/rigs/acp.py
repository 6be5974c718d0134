"""The generic adapter, with a small agent of our own that is made with the protocol's SDK."""

import contextlib
import json
import re
import sys
from pathlib import Path

from durable_agent.testing import ToolCall
from support.server import Raw, Server

CLASS = "ACP"
AGENT = Path(__file__).parents[2] / "support" / "acp_agent.py"
RECAP = re.compile(r".*?\n<history>\n(.*?)</history>\n\n(.*)", re.DOTALL)


def install():
    """The SDK is in the extra `dev`."""


def unfolded(messages):
    """A restored session has its history as text in a prompt. Read that as a model would."""
    for message in messages:
        recap = message["role"] == "user" and RECAP.fullmatch(message["content"])
        if not recap:
            yield message
            continue
        for entry in map(json.loads, recap[1].split("\n")[:-1]):
            if entry["type"] == "call":
                function = {"name": entry["name"], "arguments": json.dumps(entry["arguments"])}
                calls = [{"id": entry["id"], "type": "function", "function": function}]
                yield {"role": "assistant", "content": "", "tool_calls": calls}
            elif entry["type"] == "result":
                yield {"role": "tool", "tool_call_id": entry["id"], "content": entry["text"]}
            else:
                yield {"role": entry["type"], "content": entry["text"]}
        yield {"role": "user", "content": recap[2]}


class Model(Server):
    def __init__(self, script):
        self.script, self.bodies = script, []
        super().__init__()

    def _answer(self, handler, body):
        self.bodies.append(body)
        self.requests.append(list(unfolded(body["messages"])))
        reply = self.script(self.requests[-1])
        if isinstance(reply, Raw):
            return reply
        parts = reply if isinstance(reply, list) else [reply]
        calls = [
            {
                "id": f"c{len(body['messages'])}_{number}",
                "type": "function",
                "function": {"name": part.name, "arguments": json.dumps(part.arguments)},
            }
            for number, part in enumerate(parts)
            if isinstance(part, ToolCall)
        ]
        text = "".join(part for part in parts if isinstance(part, str))
        message = {"role": "assistant", "content": text, "tool_calls": calls}
        usage = {"prompt_tokens": 10, "completion_tokens": 5}
        return Raw(200, {"choices": [{"message": message}], "usage": usage})


def serve(script):
    return contextlib.closing(Model(script))


def prepare(url, home):
    env = {"HOME": str(home), "MODEL_URL": url, "MODEL_KEY": "dummy-key-for-acp"}
    return {"command": [sys.executable, "-I", str(AGENT)], "env": env}


def command(text):
    return ToolCall("shell", {"command": text})


def write(path, text):
    return ToolCall("write", {"path": path, "text": text})


def read(path):
    return ToolCall("read", {"path": path})


def notebook_tool(name, arguments):
    return ToolCall(f"mcp__notebook__{name}", arguments)
