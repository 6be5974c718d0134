"""Puts a file's secrets back into an edited version whose author saw only masks."""

import re
from collections import defaultdict

from .._core.data import MASK
from .._core.errors import InvalidInput
from .masking import mask, secrets_in

_MASKS = re.compile(re.escape(MASK))


def restore(edited: str, original: str) -> str:
    """Replace each mask with the original's secret that follows the same text on its line."""
    spans = secrets_in(original) if MASK in edited else []
    if not spans:
        return edited
    spans = sorted({*spans, *(found.span() for found in _MASKS.finditer(original))})
    hidden = defaultdict[str, list[str]](list)
    wanted = _starts_of_lines(edited)
    for key, (start, end) in zip(_starts_of_lines(mask(original)), spans, strict=False):
        hidden[key].append(original[start:end])
    values = []
    for place, key in enumerate(wanted):
        if len(set(hidden[key])) == 1:
            values.append(hidden[key][0])
        elif len(hidden[key]) == wanted.count(key):
            values.append(hidden[key][wanted[:place].count(key)])
        else:
            raise _unclear(key)
    in_order = iter(values)
    restored = _MASKS.sub(lambda _: next(in_order), edited)
    if mask(restored) != mask(edited):  # a secret would be visible when the file is next read
        raise _unclear("")
    return restored


def _starts_of_lines(text: str) -> list[str]:
    """For each mask, the text before it on its line."""
    starts = (found.start() for found in _MASKS.finditer(text))
    return [text[text.rfind("\n", 0, start) + 1 : start].strip() for start in starts]


def _unclear(before: str) -> InvalidInput:
    where = f" after {before[-60:]!r}" if before else ""
    return InvalidInput(
        f"Nothing was written: it is not clear which secret the {MASK}{where} stands for. "
        f"Keep the text around each {MASK} as it was, and the secret stays in the file."
    )
