"""Finds the answer in a reply's text, apart from any reasoning, prose and code fences."""

import json
import re
from dataclasses import dataclass

from .data import digest

# Open models write their reasoning into the text when the server has no parser for it.
_REASONING = re.compile(
    r"\s*(?:<(think|thought)>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z))\s*", re.DOTALL
)
# Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
_END_OF_REASONING = re.compile(r"^</think>[ \t]*(?:\n\s*|\Z)", re.MULTILINE)
_NOTES_OR_OBJECT = re.compile(r"</(?:think|thinking|thought|reasoning|analysis|scratchpad)>|\{")
_LIST_OF_VALUES = re.compile(r"\[\s*[\[{\"]")
_VALUE_START = re.compile(
    r"(?P<fence>```(?:json\w*)?\s*)(?=[-\d\"\[{]|true|false|null)|(?=\{\s*[\"}])|^[ \t]*(?=\[)",
    re.MULTILINE | re.IGNORECASE,
)
_CLOSING_FENCE = re.compile(r"\s*(?:```|\Z)")
_END_OF_LINE = re.compile(r"[ \t\r]*$", re.MULTILINE)
_read_value = json.JSONDecoder().raw_decode


@dataclass(frozen=True, slots=True)
class InvalidOutput:
    """The reason why a reply is not a valid answer."""

    problem: str


def without_reasoning(text: str) -> str:
    """The text without the reasoning that it begins with."""
    start = 0
    while found := _REASONING.match(text, start):
        start = found.end()
    if not start and "<think>" not in text and (found := _END_OF_REASONING.search(text)):
        start = found.end()
    return text[start:]


def json_in(text: str) -> str | InvalidOutput:
    """The JSON text of a typed answer, or the whole answer if it contains no JSON.

    A reply with two different values is refused, since either could be a draft.
    """
    text = without_reasoning(text).strip()
    if _end_of_value(text, 0) == len(text):
        return text
    text = _after_notes(text).strip()
    values = _values_in(text)
    if len({_normalised(value) for value in values}) > 1:
        return InvalidOutput("It holds several different JSON values.")
    return values[-1] if values else text


def _after_notes(text: str) -> str:
    """The text after the last tag that closes a model's notes. Tags inside JSON are ignored."""
    start = position = 0
    while found := _NOTES_OR_OBJECT.search(text, position):
        if found[0] == "{":
            position = _end_of_value(text, found.start()) or found.end()
        else:
            start = position = found.end()
    return text[start:]


def _values_in(text: str) -> list[str]:
    values, position = [], 0
    while found := _VALUE_START.search(text, position):
        start, is_fenced = found.end(), bool(found["fence"])
        end, is_object = _end_of_value(text, start), text[start] == "{"
        if end is None and (is_object or _LIST_OF_VALUES.match(text, start)):
            return [text[start:]]  # never accept a part of a broken value as the answer
        if end and (is_object or _stands_alone(text, end, is_fenced)):
            values.append(text[start:end])
            closing = _CLOSING_FENCE.match(text, end) if is_fenced else None
            position = closing.end() if closing else end
        else:
            position = end or start + 1
    return values


def _normalised(value: str) -> str:
    try:
        return digest(json.loads(value))
    except (ValueError, RecursionError):
        return value


def _end_of_value(text: str, start: int) -> int | None:
    try:
        return _read_value(text, start)[1]
    except (ValueError, RecursionError):
        return None


def _stands_alone(text: str, end: int, is_fenced: bool) -> bool:
    """Whether a value ends its code fence or its line, unlike the `[1]` of a footnote."""
    return bool((_CLOSING_FENCE if is_fenced else _END_OF_LINE).match(text, end))
