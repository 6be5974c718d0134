"""A hook's rewriting of a request, stored as its difference from the transcript."""

import re
from dataclasses import replace

from .._core.data import Json, decode, digest
from .._core.errors import InvalidInput
from .._core.messages import Call, Message, Messages, Reply, size_of
from .._models.interface import Request


def as_chat(request: Request) -> list[dict[str, Json]]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    return [*system, *(message.as_chat() for message in request.messages)]


def difference(request: Request, wanted: list[dict[str, Json]]) -> dict[str, Json]:
    """Messages that are unchanged become spans of places, and keep their provider's own fields."""
    told = [m["content"] for m in wanted if m["role"] in ("system", "developer")]
    places: dict[str, list[int]] = {}
    for place, message in enumerate(request.messages):
        places.setdefault(digest(message.as_chat()), []).append(place)
    parts: list[Json] = []
    for chat in (m for m in wanted if m["role"] not in ("system", "developer")):
        found = places.get(digest(chat))
        if not found:
            _from_chat(chat)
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
    messages, characters, size = [], 0, 0
    for message in chosen:
        characters, size = characters + len(message.text), size + size_of(message)
        replies = request.messages[-1].replies
        messages.append(replace(message, replies=replies, characters=characters, size=size))
    rewritten = Messages(messages, len(messages))
    return replace(request, messages=rewritten, system_override=change.get("system"))


def _from_chat(chat: dict[str, Json]) -> Message:
    role, content = chat["role"], chat.get("content") or ""
    if role not in ("user", "assistant", "tool"):
        raise InvalidInput(f"a message cannot have the role {role!r}")
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    if role == "tool":
        return Message(role, text, call_ids=[chat["tool_call_id"]])
    if role == "user":
        return Message(role, text, images=[_image(p) for p in parts if p["type"] != "text"])
    sent = chat.get("tool_calls") or []
    calls = [(call["function"]["name"], call["function"]["arguments"]) for call in sent]
    reply = Reply(text=text, calls=[Call(name=n, arguments=decode(given)) for n, given in calls])
    return Message(role, text, 0, reply.to_json(), [call["id"] for call in sent], calls)


def _image(part: dict[str, Json]) -> dict[str, Json]:
    found = re.fullmatch(r"data:(image/[\w.+-]+);base64,(.*)", part["image_url"]["url"], re.DOTALL)
    if found is None:
        raise InvalidInput("an image must be a data: URL")
    return {"type": "image", "media_type": found[1], "data": found[2]}
