"""The offline model."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .._core.data import Json, decode, digest, encode
from .._core.errors import InvalidInput
from .._core.events import Usage
from .._core.messages import Call, Message, Reply
from .._core.settings import ModelSpec
from .._threads import on_daemon_thread
from .interface import ModelError, Request


@dataclass(frozen=True)
class ToolCall:
    """A call for a scripted reply to make."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


Scripted: TypeAlias = str | ToolCall | Sequence[str | ToolCall]


def to_reply(scripted: object) -> Reply:
    parts = scripted if isinstance(scripted, list | tuple) else [scripted]
    if not all(isinstance(part, str | ToolCall) for part in parts):
        raise InvalidInput(f"A reply is a string, a ToolCall or a list of those, not {scripted!r}.")
    return Reply(
        text="".join(part for part in parts if isinstance(part, str)),
        calls=[_call(part) for part in parts if isinstance(part, ToolCall)],
    )


def _call(call: ToolCall) -> Call:
    try:
        return Call(name=call.name, arguments=decode(encode(dict(call.arguments))))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{call!r} needs a name and a dict of JSON data: {error}") from None


class ScriptedModel:
    """A model that needs no key and no network, and is labelled as scripted on screen.

    Args:
        script: A list of replies, or a function from the messages (dicts in the shape of Chat
            Completions) to a reply. A reply is a string, a `ToolCall`, or a list of those. From
            a list, the reply is chosen by how many the session has had, so it survives restarts.

    Its token counts are made up: one for every four characters.
    """

    def __init__(self, script: Sequence[Scripted] | Callable[[list[dict[str, Any]]], Any]) -> None:
        self._function = script if callable(script) else None
        if not callable(script) and not isinstance(script, list | tuple):
            raise InvalidInput(f"A script is a list of replies or a function, not {script!r}.")
        self._replies = [] if callable(script) else [to_reply(reply) for reply in script]
        listed = [reply.to_json() for reply in self._replies]
        options = {} if self._function else {"script": digest(listed)}
        self.spec = ModelSpec(provider="scripted", name="scripted", options=options)

    def __repr__(self) -> str:
        return f"ScriptedModel({self._function or f'<{len(self._replies)} replies>'})"

    async def complete(
        self, request: Request, on_text: Callable[[str], None]
    ) -> tuple[Reply, Usage]:
        last = request.messages[-1]
        if self._function:
            function, messages = self._function, as_chat(request)
            answer = await on_daemon_thread(lambda: function(messages))
            reply = to_reply(await answer if inspect.isawaitable(answer) else answer)
        elif last.replies < len(self._replies):
            reply = self._replies[last.replies]
        else:
            raise ModelError(
                f"The script has {len(self._replies)} replies, and this session needs reply "
                f"{last.replies + 1}. Add to the script, then resume the run.",
                "fatal",
            )
        on_text(reply.text)
        written = len(reply.text) + sum(len(c.name + encode(c.arguments)) for c in reply.calls)
        read = len(request.system) + last.characters
        return reply, Usage(input_tokens=read // 4 + 1, output_tokens=written // 4 + 1)


def as_chat(request: Request) -> list[dict[str, Json]]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    return [*system, *map(_chat, request.messages)]


def _chat(message: Message) -> dict[str, Json]:
    if "scripted" not in message.rendered:
        message.rendered["scripted"] = message.as_chat()
    return dict(message.rendered["scripted"])
