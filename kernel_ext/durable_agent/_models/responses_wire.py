"""The Responses API as bytes: the request, and a reply put together from its events.

Every request holds the whole conversation, and asks the server to keep nothing.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from .._core.data import Json, digest, encode, well_formed
from .._core.events import Usage
from .._core.messages import Call, Message, Reply
from .chat_wire import NO_IMAGE, call_of, fit_name, token_count
from .interface import Request
from .provenance import is_same_provider, tag_of

API = "openai-responses"
LONGEST_ID = 64
_ENCRYPTED = "reasoning.encrypted_content"
_ENDS = ("response.completed", "response.incomplete", "response.failed")

Item = dict[str, Json]


def request_body(request: Request) -> bytes:
    agent, without = request.agent, request.agent.model.without
    options = agent.model.options
    body: dict[str, Json] = {"model": agent.model.name, "stream": True, "store": False}
    body |= {"instructions": request.system or None} | options
    if "reasoning" not in without and (include := options.get("include", [])) is not None:
        body["include"] = list(dict.fromkeys([_ENCRYPTED, *include]))
    text = dict(options.get("text") or {})
    if agent.tools:
        described = {"name", "description", "parameters"}
        # Left to itself, this API makes a schema strict, and so every parameter required.
        body["tools"] = [
            {"type": "function", **tool.model_dump(include=described), "strict": False}
            for tool in agent.tools.values()
        ]
    elif agent.output_schema and agent.output_schema.get("type") == "object":
        # Only without tools: on local servers a format rules tool calls out.
        schema = {"name": "answer", "schema": agent.output_schema, "strict": False}
        text.setdefault("format", {"type": "json_schema", **schema})
    if request.purpose == "summary":
        text.pop("format", None)
    body = _present(body | {"text": _present(text) or None})

    ours = tag_of(API, agent.model)
    parts = request.messages.rendered(
        f"{ours} {without}",
        lambda message: well_formed(f",{encode(_items(message, ours, without))[1:-1]}").encode(),
    )
    parts[0] = well_formed(f'{encode(body)[:-1]},"input":[').encode() + parts[0][1:]
    parts.append(b"]}")
    return b"".join(parts)


def _present(fields: Item) -> Item:
    return {key: value for key, value in fields.items() if value is not None}


def _items(message: Message, ours: str, without: list[str]) -> list[Item]:
    if message.role == "tool":
        call_id = _fit_id(message.call_ids[0])
        return [{"type": "function_call_output", "call_id": call_id, "output": message.text}]
    if message.role == "user":
        return [{"type": "message", "role": "user", "content": _content(message, without)}]
    calls = [
        {"type": "function_call", "call_id": _fit_id(id), "name": fit_name(name), "arguments": text}
        for id, (name, text) in zip(message.call_ids, message.calls, strict=True)
    ]
    reply = message.reply
    if reply and is_same_provider(reply.provider, ours) and _is_as_it_came(reply):
        return _as_it_came(reply, calls, reasoning="reasoning" not in without)
    said = {"type": "message", "role": "assistant", "content": message.text}
    return [said, *calls] if message.text or not calls else calls


def _fit_id(call_id: str) -> str:
    """Another provider's can be longer than this API takes."""
    return call_id if len(call_id) <= LONGEST_ID else f"call_{digest(call_id)}"


def _content(message: Message, without: list[str]) -> Json:
    if not message.images:
        return message.text
    if "images" in without:
        return f"{message.text}\n{NO_IMAGE}"
    urls = [f"data:{image['media_type']};base64,{image['data']}" for image in message.images]
    pictures = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]
    return [{"type": "input_text", "text": message.text}, *pictures]


def _is_as_it_came(reply: Reply) -> bool:
    """A hook may have changed its text or its calls, and what those say now is what counts."""
    items = reply.extra.get("items", ())
    calls = sum(item["type"] == "function_call" for item in items)
    lengths = [item["length"] for item in items if item["type"] == "message"]
    return bool(calls or lengths) and (calls, sum(lengths)) == (len(reply.calls), len(reply.text))


def _as_it_came(reply: Reply, calls: list[Item], *, reasoning: bool) -> list[Item]:
    items = list(reply.extra["items"])
    while items[-1]["type"] == "reasoning":  # it led to nothing, and the server would refuse it
        items.pop()
    # Reasoning that is only an id names something that the server has not kept.
    usable = [
        item
        for item in items
        if item["type"] != "reasoning"
        or (reasoning and (item.get("encrypted_content") or item.get("content")))
    ]
    # An id ties its item to the reasoning before it, so they are sent together or not at all.
    tied = len(usable) == len(items)
    sent, text, made = [], reply.text, iter(calls)
    for stored in usable:
        item = {
            k: v for k, v in stored.items() if tied or k != "id" or stored["type"] == "reasoning"
        }
        if item["type"] == "function_call":
            item |= next(made)
        elif item["type"] == "message":
            length = item.pop("length")
            part, text = text[:length], text[length:]
            whole = [{"type": "output_text", "text": part, "annotations": []}]
            item |= {"status": "completed", "content": whole} if "id" in item else {"content": part}
            item["role"] = "assistant"
        sent.append(item)
    return sent


@dataclass
class Assembler:
    on_text: Callable[[str], None]
    usage: Usage | None = None
    cached: int = 0
    error: Json = None
    has_ended: bool = False
    _finish: str | None = None
    _streamed: list[str] = field(default_factory=list)
    _calls_begun: int = 0
    _items: list[Item] = field(default_factory=list)
    _said: list[str] = field(default_factory=list)
    _calls: list[Call] = field(default_factory=list)
    _layout: list[Item] = field(default_factory=list)
    """The items in order. Text and calls are not stored twice, so theirs only hold a place."""

    def is_whole(self, *, closed: bool) -> bool:
        return self._finish is not None

    def add(self, event: dict[str, Json]) -> bool:
        """Take an event of a stream, or a whole response. Returns whether it was either."""
        kind, text = event.get("type"), ""
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            text = "" + (event.get("delta") or "")
            self._streamed.append(text)
        elif kind == "response.output_item.added":
            self._calls_begun += event["item"].get("type") == "function_call"
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDS:
            self._end({"status": kind.removeprefix("response.")} | _present(event["response"]))
        elif kind is None and "output" in event:
            self._end({"status": "completed"} | _present(event))
        elif kind == "error" or event.get("error"):
            self.error = event.get("error") or {**event, "type": None}
        self.on_text(text)
        return kind is not None or "output" in event

    def _end(self, response: dict[str, Json]) -> None:
        self.has_ended, status = True, response["status"]
        if usage := response.get("usage"):
            self.usage = Usage(
                input_tokens=token_count(usage.get("input_tokens")),
                output_tokens=token_count(usage.get("output_tokens")),
            )
            self.cached = token_count(
                (usage.get("input_tokens_details") or {}).get("cached_tokens")
            )
        if status == "failed" or response.get("error"):
            self.error = response.get("error") or {"message": "The response failed."}
        if self.error or status not in ("completed", "incomplete"):
            return
        # Some servers give the items only as they go, and others only at the end.
        for item in max(self._items, response.get("output") or [], key=len):
            self._take(_present(item), cut=status == "incomplete")
        if not self._said and (text := well_formed("".join(self._streamed))):
            self._said.append(text)
        if not any(self._streamed):
            self.on_text("".join(self._said))
        if status == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self._finish = "content_filter" if reason == "content_filter" else "length"
        elif len(self._calls) >= self._calls_begun:  # or else a call was lost on the way
            self._finish = "tool_calls" if self._calls else "stop"

    def _take(self, item: Item, *, cut: bool) -> None:
        status = item.pop("status", None)
        if item["type"] == "message":
            content = item.pop("content", "")
            if not isinstance(content, str):
                content = "".join(part.get("text") or part.get("refusal") or "" for part in content)
            self._said.append(well_formed(content))
            item.pop("role", None)
            item["length"] = len(self._said[-1])
        elif item["type"] == "function_call":
            given = item.pop("arguments", "")
            text = given if isinstance(given, str) else json.dumps(given)
            call = call_of(item.pop("name"), str(item.pop("call_id", "")) or None, text, {})
            if cut and status != "completed" and not text.strip():
                # Cut off before its arguments began, which must not pass for having none.
                call = call.model_copy(update={"raw": ""})
            self._calls.append(call)
        elif item["type"] == "reasoning":
            item.setdefault("summary", [])
        elif status:
            item["status"] = status
        self._layout.append(item)

    def reply(self, provider: str) -> Reply:
        return Reply(
            text="".join(self._said),
            calls=self._calls,
            finish=self._finish,
            provider=provider,
            extra={"items": self._layout},
        )
