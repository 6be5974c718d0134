"""Chat Completions as bytes: the request, and a reply put together from its chunks.

The client's own helpers walk the whole transcript on every call, and trip over servers that bend
the protocol, so both directions are done here.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from .._core.data import Json, decode, encode, well_formed
from .._core.events import Usage
from .._core.messages import Call, Message, Reply
from .interface import Request
from .provenance import is_same_provider, tag_of

API = "openai-chat"
NO_IMAGE = "[An image is left out, since you cannot be sent images.]"


def request_body(request: Request) -> bytes:
    agent = request.agent
    body: dict[str, Json] = {
        "model": agent.model.name,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if agent.tools:
        described = {"name", "description", "parameters"}
        body["tools"] = [
            {"type": "function", "function": tool.model_dump(include=described)}
            for tool in agent.tools.values()
        ]
    elif agent.output_schema and agent.output_schema.get("type") == "object":
        # Only without tools: on local servers a response format rules tool calls out.
        schema = {"name": "answer", "schema": agent.output_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    body = {key: value for key, value in (body | agent.model.options).items() if value is not None}
    if not body.get("stream"):
        body.pop("stream_options", None)

    provider, images = tag_of(API, agent.model), "images" not in agent.model.without
    system = [encode({"role": "system", "content": request.system})] if request.system else []
    parts = request.messages.rendered(
        f"{provider} {images}", lambda message: _message(message, provider, images)
    )
    # One join, since this is the only copy of the whole transcript that a turn makes.
    opening = f'{encode(body)[:-1]},"messages":[{"".join(system)}'
    parts[0] = well_formed(opening).encode() + (parts[0] if system else parts[0][1:])
    parts.append(b"]}")
    return b"".join(parts)


def fit_name(name: str) -> str:
    """A model can make up a name that servers refuse to see in the history."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def _message(message: Message, provider: str, images: bool) -> bytes:
    """With the comma before it."""
    chat, reply = message.as_chat(), message.reply
    if message.images and not images:
        chat["content"] = f"{message.text}\n{NO_IMAGE}"
    is_own = reply is not None and is_same_provider(reply.provider, provider)
    for sent, call in zip(chat.get("tool_calls", ()), reply.calls if reply else (), strict=True):
        sent["function"]["name"] = fit_name(call.name)
        if is_own:
            sent.update(call.extra)
    if reply and is_own:
        chat.update(reply.extra)
    return well_formed(f",{encode(chat)}").encode()


def server_events(lines: Iterable[bytes], pending: list[bytes]) -> Iterator[str]:
    """The data of each whole server-sent event. `pending` carries a part over to the next call."""
    for line in lines:
        kind, _, data = line.strip().partition(b":")
        # Some servers leave out the blank line between events.
        if pending and (not line.strip() or (kind == b"data" and _is_whole(b"".join(pending)))):
            yield b"\n".join(pending).decode(errors="replace")
            pending.clear()
        if kind == b"data":
            pending.append(data.strip())
        elif kind == b"error":
            pending.append(b'{"error":' + data + b"}")


def parse_chunk(data: str) -> Json:
    """NaN and the infinities, which a journal cannot hold, become null."""

    def finite(text: str) -> float | None:
        return float(text) if math.isfinite(float(text)) else None

    return json.loads(data, parse_float=finite, parse_constant=finite)


@dataclass
class _PartialCall:
    index: int | None
    id: str | None = None
    name: str = ""
    arguments: str = ""
    extra: dict[str, Json] = field(default_factory=dict)
    echoes: "_PartialCall | None" = None
    """The call before it, if it began by naming that one again and has no id of its own."""

    @property
    def is_meant(self) -> bool:
        """A mere echo is not, or an effect that was asked for once would happen twice."""
        return not self.echoes or self.arguments.strip() not in ("", self.echoes.arguments.strip())

    def is_followed_by(self, call_id: str | None, name: str | None) -> bool:
        """Whether a fragment begins another call, as where a server gives all the same index."""
        if call_id and self.id and call_id != self.id:
            return bool(name)
        if self.id and not call_id and not self.arguments:
            return False  # more of the name
        return bool(name and self.name) and (name != self.name or _is_whole(self.arguments))

    def extend(self, name: str | None, arguments: Json) -> None:
        if name and name != self.name:
            self.name += name
        if arguments is not None:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            # Some gateways open with `{}`, and then send the real arguments.
            opening = self.arguments == "{}" and text.lstrip().startswith("{")
            self.arguments = text if opening else self.arguments + text


def call_of(name: str, call_id: str | None, text: str, extra: dict[str, Json]) -> Call:
    try:
        arguments = decode(text) if text.strip() else {}
    except ValueError:
        return Call(name=name, id=call_id, raw=text, extra=extra)
    if arguments is not None and not isinstance(arguments, dict):
        return Call(name=name, id=call_id, raw=text, extra=extra)
    return Call(name=name, id=call_id, arguments=arguments or {}, extra=extra)


def _is_whole(text: str | bytes) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def token_count(tokens: Json) -> int:
    return int(tokens) if isinstance(tokens, int | float) and 0 <= tokens < 2**31 else 0


@dataclass
class Assembler:
    on_text: Callable[[str], None]
    finish: str | None = None
    usage: Usage | None = None
    cached: int = 0
    """How many of the input tokens the provider had cached."""
    error: Json = None
    has_ended: bool = False
    """Never, since usage follows the last choice: only `[DONE]` ends the stream."""
    _text: list[str] = field(default_factory=list)
    _calls: list[_PartialCall] = field(default_factory=list)
    _extra: dict[str, Json] = field(default_factory=dict)

    def is_whole(self, *, closed: bool) -> bool:
        if self.finish:
            return self.finish != "error"
        return closed and (any(self._text) or bool(self._calls))

    def add(self, chunk: dict[str, Json]) -> bool:
        """Take a chunk of a stream, or a whole completion. Returns whether it was either."""
        if chunk.get("error"):
            self.error = chunk["error"]
            return False
        if usage := chunk.get("usage"):
            self.usage = Usage(
                input_tokens=token_count(usage.get("prompt_tokens")),
                output_tokens=token_count(usage.get("completion_tokens")),
            )
            details = usage.get("prompt_tokens_details")
            self.cached = (
                token_count(details.get("cached_tokens")) if isinstance(details, dict) else 0
            )
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                self.finish = choice.get("finish_reason") or self.finish
                self._add_delta(dict(choice.get("delta") or choice.get("message") or {}))
        return bool(chunk.get("choices"))

    def _add_delta(self, delta: dict[str, Json]) -> None:
        content = delta.pop("content", None) or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        text = content + (delta.pop("refusal", None) or "")
        self._text.append(text)
        self.on_text(text)
        fragments = delta.pop("tool_calls", None) or ()
        for position, fragment in enumerate(fragments):
            self._add_fragment(dict(fragment), apart=position > 0)
        for ours in ("role", "annotations", "function_call"):
            delta.pop(ours, None)
        _merge(self._extra, delta)

    def _add_fragment(self, fragment: dict[str, Json], *, apart: bool) -> None:
        index, call_id = fragment.pop("index", None), str(fragment.pop("id", None) or "") or None
        function = fragment.pop("function", None) or {}
        name, arguments = function.get("name"), function.get("arguments")
        fragment.pop("type", None)

        known = [call for call in self._calls if index is None or call.index == index]
        known = [call for call in known if call_id and call.id == call_id] or known
        call = known[-1] if known else None
        if call is None or call.is_followed_by(call_id, name) or (apart and name and call.name):
            echo = call is not None and name == call.name and call_id in (None, call.id)
            call = _PartialCall(index, echoes=call if echo and not apart else None)
            self._calls.append(call)
        call.id = call.id or call_id
        call.extend(name, arguments)
        call.extra |= {key: value for key, value in fragment.items() if value is not None}

    def reply(self, provider: str) -> Reply:
        meant = [call for call in self._calls if call.is_meant]
        calls = [call_of(call.name, call.id, call.arguments, call.extra) for call in meant]
        if self.finish == "length" and calls and not meant[-1].arguments.strip():
            # Cut off before its arguments began, which must not pass for having none.
            calls[-1] = calls[-1].model_copy(update={"raw": ""})
        return Reply(
            text=well_formed("".join(self._text)),
            calls=calls,
            finish=self.finish,
            provider=provider,
            extra=self._extra,
        )


def _merge(whole: dict[str, Json], part: dict[str, Json]) -> None:
    """Fields that we don't know stream as ours do: text and lists add up."""
    for key, value in part.items():
        if value is None:
            continue
        if isinstance(value, str | list) and type(whole.get(key)) is type(value):
            whole[key] = whole[key] + value
        elif isinstance(value, dict) and isinstance(whole.get(key), dict):
            _merge(whole[key], value)
        else:
            whole[key] = value
