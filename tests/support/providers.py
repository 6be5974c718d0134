"""Loopback servers that write replies as each provider does, and refuse what it refuses.

The rules come from the providers' docs and from reported errors, not from our own table.
"""

import functools
import json
import re
import threading
import uuid
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter, ValidationError

from durable_agent._integrations.models import providers
from durable_agent.testing import ToolCall
from support.both_apis import as_messages, called, events, fault_in_input, said, thought
from support.server import Raw, Server, Stream, delta, error, fault_in, fragment

_checking = threading.Lock()
"""Two threads would each build the types, and pydantic panics if one is freed while in use."""

STANDARD_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id"}


def calls_in(messages):
    return [call for message in messages for call in message.get("tool_calls", ())]


def has_image(messages):
    return any('"image_url"' in json.dumps(message.get("content")) for message in messages)


def tools_need_responses(body, server):
    if body.get("tools"):
        return (
            f"Function tools are not supported for {body['model']} in /v1/chat/completions. "
            "Please use /v1/responses instead."
        )
    return None


def arrays_have_items(body, server):
    def lacks_items(schema):
        if isinstance(schema, dict):
            is_bare = schema.get("type") == "array" and "items" not in schema
            return is_bare or lacks_items(list(schema.values()))
        return isinstance(schema, list) and any(map(lacks_items, schema))

    if lacks_items(body.get("tools")):
        return "Invalid schema for function: array schema missing items."
    return None


def ids_match(pattern, message):
    def rule(body, server):
        for call in calls_in(body["messages"]):
            if not re.fullmatch(pattern, call["id"]):
                return message.format(call["id"])
        return None

    return rule


def only_fields(*private):
    def rule(body, server):
        for number, message in enumerate(body["messages"]):
            for name in message.keys() - STANDARD_FIELDS - set(private):
                return f"'messages.{number}' : property '{name}' is unsupported"
        return None

    return rule


def text_is_not_empty(body, server):
    if any(message.get("content") == "" for message in body["messages"]):
        return "messages: text content blocks must be non-empty"
    return None


def calls_are_signed(body, server):
    for message in body["messages"]:
        for call in message.get("tool_calls", ())[:1]:
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            if signature is None:
                return "Function call is missing a thought_signature in functionCall parts."
            if signature not in (server.secret, "skip_thought_signature_validator"):
                return "Corrupted thought signature."
    return None


def user_does_not_follow_tool(body, server):
    roles = [message["role"] for message in body["messages"]]
    if "tool user" in " ".join(roles):
        return "Unexpected role 'user' after role 'tool'"
    return None


def no_stream_options(body, server):
    if "stream_options" in body:
        report = [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]
        return Raw(422, {"object": "error", "message": {"detail": report}})
    return None


def calls_have_reasoning(body, server):
    for number, message in enumerate(body["messages"]):
        if message.get("tool_calls") and "reasoning_content" not in message:
            return f"Missing `reasoning_content` field in the assistant message at index {number}"
    return None


def no_images(message):
    return lambda body, server: has_image(body["messages"]) and message


@dataclass(frozen=True)
class Dialect:
    ids: str
    """A template for a call's id, filled with 32 hexadecimal digits."""
    rules: tuple = ()
    reasoning: str | None = None
    """The field of a delta that holds reasoning."""
    repeated: dict = field(default_factory=dict)
    """Fields that every delta repeats."""
    has_responses: bool = False
    signs_calls: bool = False
    numbers_calls: bool = True
    sees_images: bool = True


_OPENAI = Dialect("call_{:.24}", (tools_need_responses,), has_responses=True)
DIALECTS = {
    "OpenAI": _OPENAI,
    "Azure": _OPENAI,
    "Anthropic": Dialect(
        "toolu_01{:.22}",
        (
            ids_match(r"[\w-]+", "messages.1.content.0.tool_use.id: String should match pattern"),
            text_is_not_empty,
        ),
    ),
    "Gemini": Dialect(
        "function-call-{:.19}",
        (calls_are_signed, arrays_have_items, text_is_not_empty),
        signs_calls=True,
        numbers_calls=False,
    ),
    "Mistral": Dialect(
        "{:.9}",
        (
            no_stream_options,
            ids_match(
                "[a-zA-Z0-9]{9}",
                "Tool call id was {} but must be a-z, A-Z, 0-9, with a length of 9.",
            ),
            user_does_not_follow_tool,
            only_fields(),
        ),
    ),
    "Groq": Dialect(
        "fc_{}",
        (only_fields("reasoning"), no_images("messages[4].content must be a string")),
        reasoning="reasoning",
        repeated={"channel": "analysis"},
        sees_images=False,
    ),
    "DeepSeek": Dialect(
        "call_00_{:.24}",
        (calls_have_reasoning, no_images("unknown variant `image_url`, expected `text`")),
        reasoning="reasoning_content",
        sees_images=False,
    ),
    "Ollama": Dialect("call_{:.8}", reasoning="reasoning", numbers_calls=False),
    "vLLM": Dialect("chatcmpl-tool.{}", reasoning="reasoning"),
}


@functools.cache
def _request_type(is_chat):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return TypeAdapter(
        CompletionCreateParamsStreaming if is_chat else ResponseCreateParamsStreaming
    )


def type_error_in(body, is_chat):
    """What the types of OpenAI's own client find wrong with a request."""

    def consume(value):  # the types use Iterable, which pydantic checks only as it is read
        if isinstance(value, dict):
            consume(value.values())
        elif hasattr(value, "__iter__") and not isinstance(value, str):
            for member in value:
                consume(member)

    try:
        with _checking:
            consume(_request_type(is_chat).validate_python(body))
    except ValidationError as found:
        return str(found)


class StrictProvider(Server):
    """`mind` is given the messages, and returns a text or a list of calls."""

    def __init__(self, name, mind):
        self.name, self.dialect, self.mind = name, DIALECTS[name], mind
        self.secret = f"private-to-{name}"
        """Stands for its reasoning and its signatures."""
        self.accepted, self.refusals = [], []
        super().__init__()

    def _answer(self, handler, body):
        is_chat = handler.path.endswith("/chat/completions")
        if not (is_chat or self.dialect.has_responses):
            return Raw(404, "Not Found")
        self.requests.append(body)
        if refusal := type_error_in(body, is_chat) or self._refusal(body, is_chat):
            self.refusals.append(refusal)
            return refusal if isinstance(refusal, Raw) else error(400, refusal)
        self.accepted.append(body)
        reply = self.mind(body["messages"] if is_chat else as_messages(body))
        return self._as_chunks(reply) if is_chat else self._as_events(reply)

    def _refusal(self, body, is_chat):
        if is_chat:
            faults = (rule(body, self) for rule in self.dialect.rules)
            return fault_in(body["messages"]) or next(filter(None, faults), None)
        if any(item.get("encrypted_content", self.secret) != self.secret for item in body["input"]):
            return "The encrypted content could not be verified."
        return fault_in_input(body) or arrays_have_items(body, self)

    def _new_id(self):
        return self.dialect.ids.format(uuid.uuid4().hex)

    def _as_events(self, reply):
        tag = uuid.uuid4().hex
        reasoning = thought(tag, encrypted_content=self.secret)
        if isinstance(reply, str):
            return events(reasoning, said(reply, tag))
        calls = [
            called(call.name, call.arguments, f"{tag}{number}", call_id=self._new_id())
            for number, call in enumerate(reply)
        ]
        return events(reasoning, *calls)

    def _as_chunks(self, reply):
        dialect, chunks = self.dialect, [delta(role="assistant", content="")]
        if dialect.reasoning:
            pieces = self.secret[:5], self.secret[5:]
            chunks += [delta(**{dialect.reasoning: piece}, **dialect.repeated) for piece in pieces]
        if isinstance(reply, str):
            return Stream([*chunks, delta(content=reply), delta("stop")])
        for number, call in enumerate(reply):
            assert isinstance(call, ToolCall)
            fields = {"id": self._new_id(), "index": number if dialect.numbers_calls else 0}
            if dialect.signs_calls and number == 0:
                fields["extra_content"] = {"google": {"thought_signature": self.secret}}
            chunks.append(fragment(call.name, json.dumps(call.arguments), **fields))
        return Stream([*chunks, delta("tool_calls")])


def table_for(urls):
    """Our table of providers, with these loopback addresses in place of the named ones' hosts."""
    hosts = {name: re.escape(url.split("/")[2]) for name, url in urls.items()}
    return tuple(
        replace(row, hosts=hosts[row.name]) if row.name in hosts else row
        for row in providers.PROVIDERS
    )
