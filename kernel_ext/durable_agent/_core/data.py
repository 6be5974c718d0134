"""Encoding, hashing and shortening of JSON data, the only kind of value that a journal stores."""

import hashlib
import json
import math
import re
import unicodedata
from typing import Any, TypeAlias

from . import limits

Json: TypeAlias = Any

MASK = "[redacted]"
"""The text that replaces a secret."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_compact = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def encode(value: Json, *, indent: int | None = None) -> str:
    if indent is None:
        return _compact(value)
    return json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)


def decode(text: str) -> Json:
    """Parse text from a model or a person. Raises ValueError unless it can be stored as it is."""
    if len(text) > limits.ARGUMENTS:
        raise ValueError(f"it is longer than {limits.ARGUMENTS:,} characters")
    try:
        value = json.loads(text, strict=False, parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if depth_of(value) > limits.DEPTH:
        raise ValueError(f"it is nested more than {limits.DEPTH} levels deep")
    return value


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a JSON number")
    return number


def depth_of(value: Json) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [v for item in level for v in (item.values() if isinstance(item, dict) else item)]
    return depth


def digest(value: Json) -> str:
    """A hash that ignores the order of keys."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:32]


def well_formed(text: str) -> str:
    """Replace unpaired surrogates, which UTF-8 and DuckDB cannot store."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_text(value: Json, *, indent: int | None = None) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value, indent=indent)


def visible(text: str) -> str:
    """Escape the characters that hide or reorder text, or that control a terminal."""

    def spell(found: re.Match[str]) -> str:
        hidden = unicodedata.category(found[0]) in ("Cc", "Cf", "Zl", "Zp")
        return found[0].encode("unicode_escape").decode() if hidden else found[0]

    return re.sub(r"[^\n\t -~]", spell, text)


def both_ends(text: str, most: int, where: str) -> str:
    """A long text without its middle. `where` says where the rest is."""
    if len(text) <= most:
        return text
    head, tail = most - most // 5, most // 5
    return f"{text[:head]}\n[{len(text) - most:,} characters are left out. {where}]\n{text[-tail:]}"


def shorten(text: str, most: int = 80) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most and len(text) <= most * 4 else line[: most - 1] + "…"
