"""A model that does as the prompt says: `use pay 5` calls pay(item="5").

Each line of the prompt is one reply, and may hold several calls. Then it answers with the results.
"""

import re

from durable_agent.testing import ToolCall


def obedient(messages):
    start = max(i for i, m in enumerate(messages) if m["role"] == "user")
    prompt, since = messages[start]["content"], messages[start + 1 :]
    if isinstance(prompt, list):  # it has images
        prompt = " ".join(part["text"] for part in prompt if "text" in part)
    turns = [
        calls for line in prompt.splitlines() if (calls := re.findall(r"use (\S+) (\S+)", line))
    ]
    taken = sum(m["role"] == "assistant" for m in since)
    if taken < len(turns):
        return [ToolCall(name, {"item": item}) for name, item in turns[taken]]
    results = [m["content"] for m in since if m["role"] == "tool"]
    return " | ".join(results) if results else f"heard {prompt}"
