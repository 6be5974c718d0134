"""Messages, replies and tool calls, in a form that does not depend on the model's provider."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from pydantic import Field

from .data import Json
from .settings import Frozen

T = TypeVar("T")


class Call(Frozen):
    """A tool call as a model asked for it."""

    name: str
    arguments: dict[str, Json] = Field(default_factory=dict)
    id: str | None = None
    """The provider's id for the call. It is sent back to the provider, and never used as a key."""
    raw: str | None = None
    """The text of arguments that were not a JSON object."""
    extra: dict[str, Json] = Field(default_factory=dict)


class Reply(Frozen):
    """A model's text and tool calls: the output of a model step."""

    text: str = ""
    calls: list[Call] = Field(default_factory=list)
    finish: str | None = None
    """`length` and `content_filter` mean that the reply was cut off. `refusal` is a refusal."""
    provider: str | None = None
    extra: dict[str, Json] = Field(default_factory=dict)
    """Unrecognised fields. They are sent back to `provider`, and never to another provider."""
    sent: dict[str, Json] | None = None
    """The body of the request, if it cannot be rebuilt from the journal."""

    def to_json(self) -> Json:
        return {"text": self.text, "calls": [], **self.model_dump(exclude_defaults=True)}


@dataclass(slots=True)
class Message:
    role: str
    """`user`, `assistant` or `tool`."""
    text: str
    step: int = 0
    """The number of the step that produced the message."""
    output: Json = None
    """For a reply, the step's output."""
    call_ids: Sequence[str] = ()
    """For a reply, the id of each call. For a tool result, the id of the call that it answers."""
    calls: Sequence[tuple[str, str]] = ()
    """The name of each call, and its arguments as JSON."""
    replies: int = 0
    characters: int = 0
    size: int = 0
    """`replies`, `characters` and `size` are running totals that include this message.

    Unlike `characters`, `size` also counts calls and images.
    """
    images: Sequence[dict[str, Json]] = ()
    written: dict[str, Json] | None = None
    """The whole message, if a hook wrote it."""

    @property
    def reply(self) -> Reply | None:
        return None if self.output is None else Reply.model_validate(self.output)

    def as_chat(self) -> dict[str, Json]:
        """The message in the Chat Completions format, which users already know."""
        if self.written is not None:
            return copy.deepcopy(self.written)
        if self.role == "tool":
            return {"role": "tool", "content": self.text, "tool_call_id": self.call_ids[0]}
        chat: dict[str, Json] = {"role": self.role, "content": self.text}
        if self.images:
            urls = [f"data:{image['media_type']};base64,{image['data']}" for image in self.images]
            pictures = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            chat["content"] = [{"type": "text", "text": self.text}, *pictures]
        if self.calls:
            chat["tool_calls"] = [
                {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
                for call_id, (name, text) in zip(self.call_ids, self.calls, strict=True)
            ]
        return chat


def size_of(message: Message) -> int:
    """A message's approximate size in characters, including images and the provider's overhead."""
    size = 16 + len(message.text) + 3000 * len(message.images)
    for name, arguments in message.calls:
        size += 40 + len(name) + len(arguments)
    return size


@dataclass(frozen=True, slots=True)
class Messages(Sequence[Message]):
    """A view of the start of an append-only list. It copies nothing, and any thread may read it."""

    whole: list[Message]
    length: int
    forms: dict[str, list[Any]] = field(default_factory=dict)
    """Each adapter's own form of the messages, shared by all views of the list."""

    @property
    def size(self) -> int:
        first = self.whole[0]
        return self.whole[self.length - 1].size - first.size + size_of(first)

    @property
    def characters(self) -> int:
        first = self.whole[0]
        return self.whole[self.length - 1].characters - first.characters + len(first.text)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Message]:
        return itertools.islice(self.whole, self.length)

    @overload
    def __getitem__(self, index: int) -> Message: ...

    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...

    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        places = range(self.length)[index]
        return self.whole[places] if isinstance(places, int) else [self.whole[n] for n in places]

    def rendered(self, key: str, render: Callable[[int], T]) -> list[T]:
        """A new list of the converted messages. The results of `render` are cached under `key`."""
        forms: list[T] = self.forms.setdefault(key, [])
        if (known := len(forms)) < self.length:
            # Slice assignment is harmless if another thread has just added the same items.
            forms[known : self.length] = [render(index) for index in range(known, self.length)]
        return forms[: self.length]
