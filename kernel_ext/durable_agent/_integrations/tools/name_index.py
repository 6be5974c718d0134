"""Many named things, of which the prompt and a search each show only a few."""

import math
import re
from collections.abc import Mapping

from ..._core.data import shorten

FOUND = 10


def lines(described: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {text}".removesuffix(": ") for name, text in described.items())


def search(query: str, described: Mapping[str, str]) -> str:
    """The best matches. A rare word counts for more, and so does one in the name."""
    texts = {name: (set(_words(name)), set(_words(text))) for name, text in described.items()}
    scores = dict.fromkeys(texts, 0.0)
    for word in set(_words(query)):
        hits = {
            name: weight
            for name, (title, body) in texts.items()
            if (weight := 2 * _has(title, word) + _has(body, word))
        }
        for name, weight in hits.items():
            scores[name] += weight * math.log(1 + len(texts) / len(hits))
    if query.strip() in scores:
        scores[query.strip()] = math.inf
    found = sorted((n for n in scores if scores[n] or not query.strip()), key=lambda n: -scores[n])
    if not found:
        return f"Nothing matches {shorten(query)!r}. Try other words."
    more = f"\n[{len(found) - FOUND} more match. Add words to narrow it.]" * (len(found) > FOUND)
    return lines({name: shorten(described[name], 1_024) for name in found[:FOUND]}) + more


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def _has(words: set[str], word: str) -> bool:
    """`refund` and `refunds` find each other. So do words of a script that has no spaces."""
    if word in words or (not word.isascii() and any(word in other for other in words)):
        return True
    longer = (other for other in words if len(other) > 3)
    return len(word) > 3 and any(word.startswith(w) or w.startswith(word) for w in longer)
