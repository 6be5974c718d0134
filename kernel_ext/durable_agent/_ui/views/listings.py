"""Splits code and diffs into tokens for the view to colour. Joined, they equal the exact text."""

import functools
import itertools
import re
from collections.abc import Iterator

from pygments.lexers import get_lexer_by_name
from pygments.token import Token, is_token_subtype

from ..._core.data import Json
from ..._display import models

LANGUAGES = ("python", "bash")
MOST_COLOURED = 10_000
"""In characters. Lexing happens under the journal's lock, so longer text stays uncoloured."""

_KINDS = [
    (Token.Keyword, "keyword"),
    (Token.Operator.Word, "keyword"),
    (Token.Operator, "operator"),
    (Token.Name.Builtin, "builtin"),
    (Token.Name.Function, "definition"),
    (Token.Name.Class, "definition"),
    (Token.Name.Decorator, "definition"),
    (Token.Name.Variable, "definition"),
    (Token.String, "string"),
    (Token.Number, "number"),
    (Token.Comment, "comment"),
]
_DIFF_KINDS = {"+": "added", "-": "removed", "@": "place"}


def of_preview(preview: Json) -> models.Listing | None:
    """The listing of a gate's preview. None for an unknown kind: the gate then shows arguments."""
    match preview:
        case {"type": "diff", "text": str(text)} if text:
            return listing("diff", text)
        case {"type": "code", "language": str(language), "text": str(text)} if text:
            return listing(language, text)
    return None


@functools.lru_cache(256)
def listing(language: str, text: str) -> models.Listing:
    tokens = _diff(text) if language == "diff" else _code(language, text)
    merged = itertools.groupby((token for token in tokens if token[1]), lambda token: token[0])
    return {
        "language": language,
        "tokens": [(kind, "".join(part for _, part in alike)) for kind, alike in merged],
    }


def text_of(drawn: models.Listing) -> str:
    return "".join(text for _, text in drawn["tokens"])


def _code(language: str, text: str) -> Iterator[tuple[str, str]]:
    start, found = text[:MOST_COLOURED], []
    if language in LANGUAGES:
        # `get_tokens` would normalise line endings, and so hide a carriage return.
        found = list(get_lexer_by_name(language).get_tokens_unprocessed(start))
    if "".join(part for _, _, part in found) != start:
        found = [(0, Token.Text, start)]
    for _, kind, part in found:
        yield next((name for family, name in _KINDS if is_token_subtype(kind, family)), ""), part
    yield "", text[MOST_COLOURED:]


def _diff(text: str) -> Iterator[tuple[str, str]]:
    in_hunk = False
    # Split only at line feeds. `splitlines` also splits at a form feed, which would let the rest of
    # a line take another colour.
    for line in re.findall(r".*\n|.+", text):
        in_hunk |= line.startswith("@@")
        heading = not in_hunk and line.startswith(("--- ", "+++ "))
        yield "place" if heading else _DIFF_KINDS.get(line[0], ""), line
