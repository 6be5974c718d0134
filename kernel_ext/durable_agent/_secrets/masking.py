"""Hides secrets in text and in JSON data.

Every event is masked as it is stored (`_storage/rows.py`), and requests, timelines, exports and
spans are made from stored events. Other callers mask only text that is never stored, or that is
about to be truncated.
"""

import logging
import os
import re
from collections.abc import Iterator

from .._core.data import MASK, Json, both_ends
from . import known, rule
from .rule import Span


def may_hold_secret(text: str, *, forms: bool = True) -> bool:
    """A quick test for a possible secret. It also works on text that is encoded as JSON."""
    hints = known.current().hints
    return any(map(text.__contains__, hints)) or (forms and rule.may_have_forms(text))


def secrets_in(text: str, *, forms: bool = True) -> list[Span]:
    """The sorted, non-overlapping spans of secrets. Without `forms`, only known values count."""
    if not may_hold_secret(text, forms=forms):
        return []
    spans: list[Span] = []
    for start, end in sorted([*_known_in(text), *(rule.forms_in(text) if forms else ())]):
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def _known_in(text: str) -> Iterator[Span]:
    secrets = known.current()
    for value in filter(text.__contains__, secrets.values):
        pattern = re.escape(value)
        if len(value) < rule.SHORTEST:
            pattern = rf"(?<![A-Za-z\d]){pattern}(?![A-Za-z\d])"
        yield from (found.span() for found in re.finditer(pattern, text))
    for name, value in secrets.named:
        if name in text:
            pattern = rf"""\b{re.escape(name)}['"]? *[:=,|] *['"]?({re.escape(value)})(?!\w)"""
            yield from (found.span(1) for found in re.finditer(pattern, text))


def mask(text: str, *, forms: bool = True) -> str:
    parts, end = [], 0
    for span in secrets_in(text, forms=forms):
        parts += [text[end : span[0]], MASK]
        end = span[1]
    return "".join([*parts, text[end:]]) if parts else text


def mask_data(data: Json, *, forms: bool = True) -> Json:
    if isinstance(data, str):
        return mask(data, forms=forms)
    if isinstance(data, list | tuple):
        return [mask_data(item, forms=forms) for item in data]
    if not isinstance(data, dict):
        return data
    named = known.current().named
    return {
        mask_data(key, forms=forms): (
            MASK if isinstance(item, str) and (key, item) in named else mask_data(item, forms=forms)
        )
        for key, item in data.items()
    }


def masked_start(text: str, most: int) -> str:
    """Mask a text, then truncate it. Truncating first could leave part of a secret unmasked."""
    return mask(text[: most + rule.LONGEST])[:most]


def masked_ends(text: str, most: int) -> str:
    return both_ends(mask(text), most, "They were not stored.")


def settled(text: str, *, forms: bool = True) -> int:
    """The length of the part of a streamed text that can be masked now.

    That part never ends in the middle of a secret or of a surrogate pair.
    """
    held = 1 if "\ud800" <= text[-1:] <= "\udbff" else 0
    for value in known.current().values:
        longest = min(len(value) - 1, len(text))
        held = next((n for n in range(longest, held, -1) if text.endswith(value[:n])), held)
    end = min(len(text) - held, rule.unfinished_form(text) if forms else len(text))
    if end < len(text):  # the end of one secret can look like the start of another
        spans = secrets_in(text, forms=forms)
        end = next((start for start, stop in spans if start < end < stop), end)
    return end


def harmless_environment() -> dict[str, str]:
    """This process's environment, without variables that are named like a secret or contain one."""
    return {
        name: value
        for name, value in os.environ.copy().items()
        if not (rule.is_secret_name(name) or secrets_in(value))
    }


def _mask_record(record: logging.LogRecord) -> bool:
    """Mask a log record, because a notebook saves log output."""
    record.msg, record.args = mask(record.getMessage()), ()
    if record.exc_info:
        record.exc_text = mask(logging.Formatter().formatException(record.exc_info))
        record.exc_info = None
    return True


logging.getLogger("durable_agent").addFilter(_mask_record)
