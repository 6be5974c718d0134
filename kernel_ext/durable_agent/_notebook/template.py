"""Fills in `{{ expression }}` in a prompt."""

import re
from types import CodeType
from typing import Any

from .._core.data import shorten
from .._core.errors import InvalidInput
from .._tools.values import explain


def fill(text: str, namespace: dict[str, Any]) -> str:
    """What is filled in is not looked at again, so data that holds braces stays data."""
    parts, position = [], 0
    while (start := text.find("{{", position)) != -1 and "}}" in text[start + 2 :]:
        code, end = _expression(text, start)
        try:
            value = str(eval(code, namespace))
        except Exception as error:
            raise _refusal(text[start:end], explain(error)) from None
        parts += [text[position:start], value]
        position = end
    return "".join([*parts, text[position:]])


def _expression(text: str, start: int) -> tuple[CodeType, int]:
    """The shortest one that compiles, since an expression can itself hold `}}`."""
    ends = [start + found.start() for found in re.finditer(r"(?=}})", text[start:])]
    for end in ends:
        source = text[start + 2 : end].strip()
        try:
            return compile(f"({source}\n)" if source else "", "<prompt>", "eval"), end + 2
        except (SyntaxError, ValueError):
            continue
    raise _refusal(text[start : ends[0] + 2], "it is not a Python expression")


def _refusal(field: str, why: str) -> InvalidInput:
    return InvalidInput(
        f"{shorten(field)} cannot be filled in: {why}. Nothing was sent. "
        "Fix it, or add --raw to send the braces as they are."
    )
