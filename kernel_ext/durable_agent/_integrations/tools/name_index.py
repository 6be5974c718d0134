"""Lists and searches skills or tools by name and description, when a prompt cannot show all."""

import math
import re
from collections.abc import Mapping

from ..._core.data import shorten

FOUND = 10


def lines(described: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {text}".removesuffix(": ") for name, text in described.items())


def search(query: str, described: Mapping[str, str]) -> str:
    """List the best matches. Rare words, and words in a name, have more weight."""
    texts = {name: (set(_words(name)), set(_words(text))) for name, text in described.items()}
    scores = dict.fromkeys(texts, 0.0)
    for word in set(_words(query)):
        hits = {
            name: weight
            for name, (title, body) in texts.items()
            if (weight := _weight(title, body, word))
        }
        for name, weight in hits.items():
            scores[name] += weight * math.log(1 + len(texts) / len(hits))
    if query.strip() in scores:
        scores[query.strip()] = math.inf
    found = sorted((n for n in scores if scores[n] or not query.strip()), key=lambda n: -scores[n])
    if not found:
        return f"Nothing matches {shorten(query)!r}. Try other words."
    more = ""
    if len(found) > FOUND:
        more = f"\n[{len(found) - FOUND} more match. Add words to narrow it.]"
    return lines({name: shorten(described[name], 1_024) for name in found[:FOUND]}) + more


def _weight(title: set[str], body: set[str], word: str) -> int:
    weight = 0
    if _has(title, word):
        weight += 2
    if _has(body, word):
        weight += 1
    return weight


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def _has(words: set[str], word: str) -> bool:
    """Match a word, also by prefix (`refund`, `refunds`) or inside text that has no spaces."""
    if word in words or (not word.isascii() and any(word in other for other in words)):
        return True
    longer = (other for other in words if len(other) > 3)
    return len(word) > 3 and any(word.startswith(w) or w.startswith(word) for w in longer)
