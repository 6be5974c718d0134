"""The course's scripted model: a few rules that follow short prompts, using only the messages."""

import re
from collections.abc import Sequence
from typing import Any

from .._integrations.models.scripted import ToolCall

Chat = Sequence[dict[str, Any]]

_VERBS = re.compile(r"\b(look up|track|charge|refund|reward|email|deploy)\b", re.IGNORECASE)
_FAILURE_PREFIXES = ("Interrupted:", "Denied:", "Blocked:", "Cancelled:", "Error:")


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


def last_prompt(messages: Chat) -> tuple[str, Chat]:
    """Return the text of the last user message, and the messages that follow it."""
    start = max((n for n, message in enumerate(messages) if message["role"] == "user"), default=0)
    return text_of(messages[start]), messages[start + 1 :]


def clerk(messages: Chat) -> str | ToolCall:
    rules = " ".join(text_of(m) for m in messages if m["role"] == "system").lower()
    prompt, since = last_prompt(messages)
    if rules.startswith("you condense"):
        return _summary(prompt)
    prompt = prompt.rpartition("\n\n")[2]  # a summary may come before the prompt
    results = [text_of(message) for message in since if message["role"] == "tool"]
    if asked := re.search(r"(?i)what is the (.+)\?", prompt):
        return _recall(asked[1], messages, may_search="search" in rules and not results)
    if results and results[-1].startswith(_FAILURE_PREFIXES):
        return f"I stopped, because I was told: {results[-1].splitlines()[0]}"
    calls = _calls(prompt, rules, results)
    if len(results) < len(calls):
        return calls[len(results)]
    if "if it was late" in prompt.lower() and len(calls) == 1:
        return "It was on time, so I did nothing."
    return f"Done: {', '.join(call.name for call in calls)}." if calls else "Noted."


def _calls(prompt: str, rules: str, results: list[str]) -> list[ToolCall]:
    def found(pattern: str, default: str) -> str:
        return match[1] if (match := re.search(pattern, prompt, re.IGNORECASE)) else default

    names = [verb.lower().replace(" ", "_") for verb in _VERBS.findall(prompt)]
    if "if it was late" in prompt.lower():
        is_late = bool(results and re.search(r"(?i)late.: ?true", results[0]))
        names = ["look_up", *(name for name in names if name != "look_up" and is_late)]
    if "never refund" in rules:
        names = ["email" if name == "refund" else name for name in names]
    order = {"order": found(r"order (\w*\d)", "1")}
    cents = found(r"(-?\d+) cents", "")
    arguments: dict[str, dict[str, Any]] = {
        "deploy": {"version": found(r"version (\w+(?:\.\w+)*)", "1")},
        "refund": order | ({"cents": int(cents)} if cents else {}),
    }
    return [ToolCall(name, arguments.get(name, order)) for name in names]


def _summary(record: str) -> str:
    """Write a summary that keeps only the order numbers, as a careless model might."""
    orders = dict.fromkeys(re.findall(r"(?i)order (\w*\d)", record))
    return f"Dealt with so far: {', '.join(f'order {order}' for order in orders) or 'nothing'}."


def _recall(thing: str, messages: Chat, *, may_search: bool) -> str | ToolCall:
    pattern = rf"(?i){re.escape(thing)} is (\w+)"
    if known := re.findall(pattern, " ".join(map(text_of, messages))):
        return f"The {thing} is {known[-1]}."
    return ToolCall("search_history", {"text": thing}) if may_search else "I do not know."
