"""The model's context, derived from steps in terms that belong to no provider."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from . import limits
from .data import Json, as_text, both_ends, digest, encode
from .settings import Frozen
from .state import Step

PRINTED_FOR_MODEL = 4000


class Call(Frozen):
    """A tool call as a model asked for it."""

    name: str
    arguments: dict[str, Json] = {}
    id: str | None = None
    """The provider's. It goes back to the provider, and nothing is keyed by it."""
    raw: str | None = None
    """The text of arguments that were not a JSON object."""
    extra: dict[str, Json] = {}


class Reply(Frozen):
    """The output of a model step."""

    text: str = ""
    calls: list[Call] = []
    finish: str | None = None
    provider: str | None = None
    extra: dict[str, Json] = {}
    """Fields we don't know. They go back to `provider`, and to no other."""

    def to_json(self) -> Json:
        return {"text": self.text, "calls": [], **self.model_dump(exclude_defaults=True)}


@dataclass(frozen=True)
class Message:
    role: str
    """`user`, `assistant` or `tool`."""
    text: str
    reply: Reply | None = None
    call_ids: tuple[str, ...] = ()
    """One for each call of a reply, or the one that a result answers."""
    replies: int = 0
    characters: int = 0
    """Totals for the transcript up to and with this message."""

    def as_chat(self) -> dict[str, Json]:
        """In the shape of Chat Completions, which is the one that users know."""
        chat: dict[str, Json] = {"role": self.role, "content": self.text}
        if self.role == "tool":
            chat["tool_call_id"] = self.call_ids[0]
        elif self.reply and self.reply.calls:
            chat["tool_calls"] = [
                {
                    "id": call_id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": encode(call.arguments)},
                }
                for call_id, call in zip(self.call_ids, self.reply.calls, strict=True)
            ]
        return chat

    @cached_property
    def rendered(self) -> dict[str, Json]:
        """Where each model adapter keeps its own form of this message, made once."""
        return {}


@dataclass
class Transcript:
    """Messages so far. It only grows, so a turn costs the same however long the session is."""

    messages: list[Message] = field(default_factory=list)
    digest: str = ""
    trail: list[tuple[int, str]] = field(default_factory=list)
    """For each message, the step that brought it, and the digest up to there."""
    _taken: int = 0
    _opened: int = 0
    _unanswered: list[str] = field(default_factory=list)
    _ids: set[str] = field(default_factory=set)

    def catch_up(self, steps: list[Step]) -> "Transcript":
        # Steps are taken in order, so results reach the model in call order.
        while self._taken < len(steps):
            step = steps[self._taken]
            if self._opened < step.number:
                self._opened = step.number
                self._open(step)
            if step.outcome is None:
                break
            self._taken += 1
            self._close(step)
        return self

    def _open(self, step: Step) -> None:
        if step.kind == "tool":
            return
        # A fork can go another way before the calls of a reply have become steps.
        while self._unanswered:
            self._answer("Not run: the conversation went on without this call.")
        if step.kind == "model" and step.proposed:
            self._add("user", step.proposed["correction"])

    def _close(self, step: Step) -> None:
        if step.kind == "prompt":
            self._add("user", step.output)
        elif step.kind == "tool":
            self._answer(result_for_model(step))
        elif step.kind == "model" and step.status == "done":
            reply = Reply.model_validate(step.output)
            self._unanswered = [
                self._unique(call.id, f"call_{step.number}_{index}")
                for index, call in enumerate(reply.calls)
            ]
            self._add("assistant", reply.text, reply, self._unanswered)

    def _unique(self, given: str | None, ours: str) -> str:
        """Some servers give every call the same id, and others refuse a history like that."""
        chosen = given if given and given not in self._ids else ours
        self._ids.add(chosen)
        return chosen

    def _answer(self, text: str) -> None:
        self._add("tool", text, call_ids=[self._unanswered.pop(0)])

    def _add(
        self, role: str, text: str, reply: Reply | None = None, call_ids: Sequence[str] = ()
    ) -> None:
        last = self.messages[-1] if self.messages else Message("user", "")
        replies, characters = last.replies + (reply is not None), last.characters + len(text)
        message = Message(role, text, reply, tuple(call_ids), replies, characters)
        self.messages.append(message)
        self.digest = digest([self.digest, message.as_chat()])
        self.trail.append((self._opened, self.digest))


def result_for_model(step: Step) -> str:
    match step.status:
        case "done":
            text = as_text(step.output)
        case "denied":
            text = "Denied: a person refused this call, so it did not run."
            text += f" Their reason: {step.error}" if step.error else ""
        case "interrupted":
            text = f"Interrupted: {step.error} Check before you call it again."
            if printed := "".join(step.printed):
                text += f"\nIt had printed:\n{printed[-PRINTED_FOR_MODEL:]}"
        case "cancelled":
            text = f"Cancelled: {step.error}"
        case _:
            text = f"Error: {step.error}"
    text = both_ends(text, limits.RESULT_FOR_MODEL, "The whole result is stored, but is too long.")
    if step.edited is not None and step.attempts:
        return f"A person changed the arguments to {encode(step.edited)}. The result:\n{text}"
    return text
