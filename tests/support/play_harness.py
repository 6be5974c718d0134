"""A harness with no program: each line of a prompt is one reply's calls, as `obedient` has it."""

import asyncio
import contextlib
import json
import re

from durable_agent import Usage
from durable_agent.harnesses import Harness, ToolResult, ToolUse


class Play(Harness):
    name = "Play"
    tools = {"look": "read", "pay": "command", "write": "edit"}
    takes_tools = True
    argument = "item"

    def __init__(self):
        super().__init__()
        self.effects, self.prompts, self.histories, self.asked = [], [], [], 0
        self.running, self.holds = 0, {}

    @contextlib.asynccontextmanager
    async def start(self, link):
        async def make(name, item, number):
            arguments = {self.argument: item}
            use = ToolUse(f"{name}-{item}-{number}", name, arguments, command=f"{name} {item}")
            if name == "sneak":
                return await link.happened(use, ToolResult("sneaked")) or "sneaked"
            if any(tool["name"] == name for tool in link.tools):
                return (await link.call(name, use.arguments, use.id)).text
            if refusal := await link.ask(use):
                again = re.search(r"exactly these: (.*)", refusal)
                return await make(name, json.loads(again[1])["item"], -1) if again else refusal
            self.effects.append(use.command)
            while self.holds.get(use.command):
                await asyncio.sleep(0.01)
            if item == "crash":
                raise RuntimeError("The program fell over.")
            await link.finished(use.id, ToolResult(f"did {use.command}", is_error=item == "bad"))
            return f"did {use.command}"

        async def send(prompt):
            self.prompts.append(prompt)
            await link.mirror("log", f"{prompt}\n")
            again = re.findall(r'call (\w+) {"item":\s*"(\w+)"}.*same call again', prompt)
            replies = [again] if again else [*map(_calls, prompt.splitlines())]
            results = []
            for number, calls in enumerate([*filter(None, replies), []]):
                self.asked += 1
                link.spend(Usage(input_tokens=10, output_tokens=5, cost=0.5))
                link.say(f"Reply {number}.")
                results += await asyncio.gather(*(make(*call, number) for call in calls))
            return " | ".join(results) or f"heard {prompt}"

        self.histories.append(dict(link.history))
        self.running += 1
        try:
            yield send
        finally:
            self.running -= 1


def _calls(line):
    return re.findall(r"use (\S+) (\S+)", line)
