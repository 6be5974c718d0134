"""The model's context, derived from a line's steps."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from . import limits
from .data import Json, as_text, both_ends, encode
from .messages import Message, Messages
from .state import Step

PRINTED_FOR_MODEL = 4000


class Transcript:
    """Messages so far. It only grows, so a turn costs the same however long the session is."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._forms: dict[str, list[Any]] = {}
        self._hash = hashlib.sha256()
        self._taken = self._opened = self._replies = self._characters = 0
        self._unanswered: list[str] = []
        self._ids: set[str] = set()

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def view(self, length: int | None = None) -> Messages:
        return Messages(self.messages, length or len(self.messages), self._forms)

    def catch_up(self, steps: list[Step]) -> "Transcript":
        # Steps are taken in order, so results reach the model in call order.
        for step in steps[self._taken :]:
            if self._opened < step.number:
                self._opened = step.number
                if step.kind != "tool":
                    self._open(step)
            if step.outcome is None:
                break
            self._taken += 1
            self._close(step)
        return self

    def _open(self, step: Step) -> None:
        # A fork can go another way before the calls of a reply have become steps.
        while self._unanswered:
            self._answer("Not run: the conversation went on without this call.")
        if step.kind == "model" and step.proposed:
            self._add("user", step.proposed["correction"])

    def _close(self, step: Step) -> None:
        if step.kind == "tool":
            self._answer(result_for_model(step))
        elif step.kind == "prompt":
            self._add("user", step.output)
        elif step.kind == "model" and step.status == "done":
            reply, calls = step.output, []
            for index, call in enumerate(reply["calls"]):
                self._unanswered.append(self._unique(call.get("id"), step.number, index))
                calls.append((call["name"], encode(call.get("arguments", {}))))
            self._replies += 1
            self._add("assistant", reply["text"], reply, tuple(self._unanswered), tuple(calls))

    def _unique(self, given: str | None, step: int, index: int) -> str:
        """Some servers give every call the same id, and others refuse a history like that."""
        chosen = given if given and given not in self._ids else f"call_{step}_{index}"
        self._ids.add(chosen)
        return chosen

    def _answer(self, text: str) -> None:
        self._add("tool", text, None, (self._unanswered.pop(0),))

    def _add(
        self,
        role: str,
        text: str,
        output: Json = None,
        call_ids: Sequence[str] = (),
        calls: Sequence[tuple[str, str]] = (),
    ) -> None:
        self._characters += len(text)
        message = Message(
            role, text, self._opened, output, call_ids, calls, self._replies, self._characters
        )
        self.messages.append(message)
        self._hash.update(_for_hashing(message))


def digest_of(messages: Iterable[Message]) -> str:
    """What `Transcript.digest` was when it held these."""
    return hashlib.sha256(b"".join(map(_for_hashing, messages))).hexdigest()


def _for_hashing(message: Message) -> bytes:
    parts = [message.role, str(len(message.text)), message.text, *message.call_ids]
    for call in message.calls:
        parts += call
    return "\0".join(parts).encode() + b"\xff"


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
