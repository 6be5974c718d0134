"""A small coding agent on ACP's own SDK. Its model is the Chat Completions server at MODEL_URL.

QUIRKS names ways in which it is to behave as some other agents do.
"""

import asyncio
import json
import os
import urllib.request
from asyncio.subprocess import PIPE, STDOUT
from collections import Counter
from pathlib import Path

import acp
from acp import schema

QUIRKS = os.environ.get("QUIRKS", "").split()
KINDS = {"shell": "execute", "write": "edit", "read": "read", "delegate": "think"}
OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
    if not ("only-always" in QUIRKS and kind.endswith("once"))
]


def block(text):
    return {"type": "text", "text": text}


def complete(model, messages):
    body = json.dumps({"model": model, "messages": messages}).encode()
    headers = {"Authorization": f"Bearer {os.environ['MODEL_KEY']}"}
    request = urllib.request.Request(f"{os.environ['MODEL_URL']}/chat/completions", body, headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


class Tools:
    """An MCP client in a few lines, since the SDK's takes seconds to import."""

    async def start(self, server):
        env = {variable.name: variable.value for variable in server.env}
        self.lock = asyncio.Lock()
        self.process = await asyncio.create_subprocess_exec(
            server.command, *server.args, env=env, stdin=PIPE, stdout=PIPE
        )
        me = {"name": "small", "version": "1"}
        await self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=me)
        self.tell(method="notifications/initialized")
        self.names = [tool["name"] for tool in (await self.ask("tools/list"))["tools"]]

    def tell(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def ask(self, method, **params):
        async with self.lock:
            self.tell(id=1, method=method, params=params)
            return json.loads(await self.process.stdout.readline())["result"]


class OlderPromptResponse(schema.PromptResponse):
    usage: schema.Usage


class Agent:
    def __init__(self):
        self.calls = 0
        self.total = Counter()
        self.messages, self.model, self.tools = [], "small", Tools()

    def on_connect(self, client):
        self.client = client

    async def initialize(self, client_capabilities, **_):
        session = client_capabilities.session
        self.reports_calls = session and session.token_usage and "no-call-usage" not in QUIRKS
        able = {} if "no-system-prompt" in QUIRKS else {"systemPrompt": {}}
        login = {"id": "login", "name": "Log in", "description": "Run `small login`."}
        greeting = {"agentCapabilities": {"sessionCapabilities": able}, "authMethods": [login]}
        return schema.InitializeResponse.model_validate({"protocolVersion": 1, **greeting})

    async def new_session(self, cwd, mcp_servers, system_prompt=None, **_):
        if not os.environ.get("MODEL_KEY"):
            raise acp.RequestError.auth_required()
        if system_prompt:
            self.messages.append({"role": "system", "content": system_prompt.content[0].text})
        for server in mcp_servers:
            await self.tools.start(server)
        return schema.NewSessionResponse(session_id="one", config_options=self.choices())

    def choices(self):
        models = [{"value": name, "name": name} for name in ("small", "large")]
        choice = {"type": "select", "id": "llm", "name": "Model", "category": "model"}
        return [
            schema.SessionConfigOptionSelect(**choice, current_value=self.model, options=models)
        ]

    async def set_config_option(self, value, **_):
        self.model = value
        return schema.SetSessionConfigOptionResponse(config_options=self.choices())

    async def cancel(self, **_):
        self.is_cancelled = True

    async def prompt(self, prompt, **_):
        self.is_cancelled, before = False, self.total.copy()
        self.messages.append({"role": "user", "content": prompt[0].text})
        while not self.is_cancelled:
            completion = await asyncio.to_thread(complete, self.model, self.messages)
            await self.count(completion["usage"])
            reply = completion["choices"][0]["message"]
            self.messages.append(reply)
            if reply["content"]:
                await self.tell(schema.AgentMessageChunk(content=block(reply["content"])))
            if not reply["tool_calls"]:
                break
            self.messages += await asyncio.gather(*map(self.make, reply["tool_calls"]))
        reason = "cancelled" if self.is_cancelled else "end_turn"
        if "reply-usage" in QUIRKS:
            usage = schema.Usage(**(self.total - before))
            return OlderPromptResponse(stop_reason=reason, usage=usage)
        return schema.PromptResponse(stop_reason=reason)

    async def count(self, usage):
        read, written = usage["prompt_tokens"], usage["completion_tokens"]
        used = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        self.calls += 1
        self.total.update(used)
        if self.reports_calls:
            await self.tell(schema.SessionUpdateTokenUsage(usage=schema.Usage(**used)))
        if "running-total" in QUIRKS:
            cost = schema.Cost(amount=0.25 * self.calls, currency="USD")
            total = schema.CumulativeUsage(**self.total)
            await self.tell(schema.UsageUpdate(used=0, size=99, cost=cost, cumulative_usage=total))

    async def tell(self, update):
        await self.client.session_update(session_id="one", update=update)

    async def make(self, call):
        id, name = call["id"], call["function"]["name"]
        given, kind = json.loads(call["function"]["arguments"]), KINDS.get(name, "other")
        diff = [{"type": "diff", "path": given.get("path"), "newText": given.get("text")}]
        known = {"kind": kind, "raw_input": given, "content": diff if kind == "edit" else None}
        await self.tell(schema.ToolCallStart(tool_call_id=id, title=name, **known))
        is_allowed = kind == "read" or "never-asks" in QUIRKS or await self.may(id)
        text = await self.run(name, given) if is_allowed else "The user said no."
        content = [{"type": "content", "content": block(text)}]
        status = "completed" if is_allowed else "failed"
        await self.tell(schema.ToolCallProgress(tool_call_id=id, status=status, content=content))
        return {"role": "tool", "tool_call_id": id, "content": text}

    async def may(self, id):
        call = schema.ToolCallUpdate(tool_call_id=id)
        reply = await self.client.request_permission(
            session_id="one", tool_call=call, options=OPTIONS
        )
        return getattr(reply.outcome, "option_id", "").startswith("allow")

    async def run(self, name, given):
        match name:
            case "shell":
                process = await asyncio.create_subprocess_shell(
                    given["command"], stdin=PIPE, stdout=PIPE, stderr=STDOUT
                )
                return (await process.communicate(b""))[0].decode()
            case "write":
                Path(given["path"]).write_text(given["text"])
                return "Written."
            case "read":
                return Path(given["path"]).read_text()
            case "delegate":
                inner = {"name": "shell", "arguments": json.dumps(given)}
                return (await self.make({"id": "inner", "function": inner}))["content"]
        name = name.removeprefix("mcp__notebook__").removeprefix("plugin:")
        assert name in self.tools.names
        result = await self.tools.ask("tools/call", name=name, arguments=given)
        return result["content"][0]["text"]


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
