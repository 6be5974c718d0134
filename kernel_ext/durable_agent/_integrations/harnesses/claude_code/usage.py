"""Counts the tokens and the cost of Claude Code's model calls."""

from collections import Counter
from dataclasses import replace

from ...._core.usage import Usage
from ...models import prices
from ...models.harness import Link
from .transcript import Json

_ANTHROPIC = "https://api.anthropic.com"
"""The URL that selects Anthropic's price list."""
# Maps the name of each token count in a reply to its name in Claude Code's totals.
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


class Meter:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._model = ""
        self._reply: Counter[str] = Counter()
        self._spent: Counter[str] = Counter()

    def see(self, event: Json) -> None:
        """Count the tokens in one event of a streamed reply."""
        if event["type"] == "message_start":
            event = event["message"]
            self._model, self._reply = event.get("model", ""), Counter()
        for name, count in (event.get("usage") or {}).items():
            if name in _COUNTS and count:
                self._reply[name] = count
        if event.get("type") == "message_stop":
            self._spend(self._reply)

    def settle(self, totals: dict[str, Json]) -> None:
        """Add the usage of model calls that were not streamed to us, such as a compaction."""
        used = {key: sum(t.get(name, 0) for t in totals.values()) for key, name in _COUNTS.items()}
        if rest := Counter(used) - self._spent:
            self._model = self._model or next(iter(totals))
            self._spend(rest)

    def _spend(self, counts: Counter[str]) -> None:
        self._spent += counts
        written = counts["output_tokens"]
        usage = Usage(
            input_tokens=counts.total() - written,
            output_tokens=written,
            cached_tokens=counts["cache_read_input_tokens"],
            cache_write_tokens=counts["cache_creation_input_tokens"],
        )
        self._link.spend(replace(usage, cost=prices.cost_of(usage, self._model, _ANTHROPIC)))
