"""A hook's rewriting of a request, stored as its difference from the transcript."""

from collections.abc import Sequence
from dataclasses import replace

from ..._core.data import Json, digest
from ..._core.errors import InvalidInput
from ..._core.messages import Message, Messages, size_of
from ..._integrations.models.interface import Request

_ROLES = ("system", "developer", "user", "assistant", "tool")


def as_chat(request: Request) -> list[dict[str, Json]]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    return [*system, *(message.as_chat() for message in request.messages)]


def difference(request: Request, wanted: list[dict[str, Json]]) -> dict[str, Json]:
    """Messages that are unchanged become spans of places, and keep their provider's own fields."""
    for number, chat in enumerate(wanted):
        if problem := _problem_with(chat):
            raise InvalidInput(f"message {number} {problem}")
    told = [chat["content"] for chat in wanted if _is_plain_instruction(chat)]
    places: dict[str, list[int]] = {}
    for place, message in enumerate(request.messages):
        places.setdefault(digest(message.as_chat()), []).append(place)
    parts: list[Json] = []
    for chat in (chat for chat in wanted if not _is_plain_instruction(chat)):
        found = places.get(digest(chat))
        if not found:
            parts.append(chat)
        elif parts and isinstance(parts[-1], list) and parts[-1][1] in found:
            parts[-1][1] += 1
        else:
            parts.append([found[0], found[0] + 1])
    if not parts:
        raise InvalidInput("it left no message to send")
    system = "\n\n".join(told)
    return {"messages": parts} | ({} if system == request.system else {"system": system})


def apply(request: Request, change: dict[str, Json]) -> Request:
    chosen = [
        message
        for part in change["messages"]
        for message in (
            request.messages[slice(*part)] if isinstance(part, list) else [_from_chat(part)]
        )
    ]
    rewritten = _with_totals(chosen, request.messages[-1].replies)
    return replace(request, messages=rewritten, system_override=change.get("system"), previous=None)


def as_messages(chats: Sequence[dict[str, Json]]) -> Messages:
    """Messages that are sent as they were written."""
    return _with_totals([_from_chat(chat) for chat in chats], 0)


def _with_totals(chosen: list[Message], replies: int) -> Messages:
    messages, characters, size = [], 0, 0
    for message in chosen:
        characters, size = characters + len(message.text), size + size_of(message)
        messages.append(replace(message, replies=replies, characters=characters, size=size))
    return Messages(messages, len(messages))


def _is_plain_instruction(chat: dict[str, Json]) -> bool:
    """These are joined into one system message, since many servers take only one."""
    is_plain = chat.keys() == {"role", "content"} and isinstance(chat["content"], str)
    return is_plain and chat["role"] in ("system", "developer")


def _problem_with(chat: Json) -> str | None:
    """Only what we must read is checked. Anything else is for the server to judge."""
    if not isinstance(chat, dict) or chat.get("role") not in _ROLES:
        return f"must be a dict whose role is one of {', '.join(_ROLES)}"
    content, calls = chat.get("content"), chat.get("tool_calls") or []
    is_parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
    if not (is_parts or isinstance(content, str | None)):
        return "must have text or a list of dicts as its content"
    if chat["role"] == "tool" and not isinstance(chat.get("tool_call_id"), str):
        return "is a tool's result, so it needs a tool_call_id"
    if not (isinstance(calls, list) and all(map(_is_call, calls))):
        return "has a tool call without an id, a function's name or its arguments as text"
    return None


def _is_call(call: Json) -> bool:
    match call:
        case {"id": str(), "function": {"name": str(), "arguments": str()}}:
            return True
    return False


def _from_chat(chat: dict[str, Json]) -> Message:
    """The message is sent as it was written. Its other fields serve to measure it."""
    content, calls = chat.get("content") or "", chat.get("tool_calls") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return Message(
        chat["role"],
        "\n".join(str(part.get("text", "")) for part in parts if part.get("type") == "text"),
        call_ids=[chat["tool_call_id"]] if chat["role"] == "tool" else [c["id"] for c in calls],
        calls=[(call["function"]["name"], call["function"]["arguments"]) for call in calls],
        images=[part for part in parts if part.get("type") == "image_url"],
        written=chat,
    )
