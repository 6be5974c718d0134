"""Reads a call's token counts, and prices them with genai-prices. It uses no network."""

import contextlib
import functools
import importlib
import math
import re
from dataclasses import dataclass, replace
from typing import Any

from ..._core.data import Json
from ..._core.settings import ModelSpec
from ..._core.usage import Usage

# At an unknown address, such as a gateway's, only closed models get their list price. An open model
# may be running on this machine for free.
_CLOSED = re.compile(r"gpt-(?!oss)|o\d|claude|gemini|grok")
_PREMIUM_TIERS = ("priority", "fast", "ultrafast")

# The fields in which servers report each count. The first that is not zero is used.
_COUNT_FIELDS = {
    "input_tokens": ("prompt_tokens", "input_tokens"),
    "output_tokens": ("completion_tokens", "output_tokens"),
    "cached_tokens": (
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
        "cached_tokens",
    ),
    "cache_write_tokens": (
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
        "cache_creation_input_tokens",
    ),
    "reasoning_tokens": (
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
        "reasoning_tokens",
    ),
}


@functools.cache
def library() -> Any:
    """Import genai-prices. That takes half a second, so make the first call off the event loop."""
    return importlib.import_module("genai_prices")


@dataclass
class Bill:
    """Collects what a response says about its own cost."""

    usage: Usage | None = None
    tier: str | None = None
    served_model: str | None = None

    def add(self, response: dict[str, Json]) -> None:
        """Read the usage, tier and model name from a response of either API, or from a chunk."""
        reported = response.get("usage") or _at(response, "x_groq.usage")
        if reported and isinstance(reported, dict):
            self.usage = _usage_of(reported)
        if isinstance(tier := response.get("service_tier"), str):
            self.tier = tier
        if (name := response.get("model")) and isinstance(name, str):
            self.served_model = name

    def priced(self, model: ModelSpec) -> Usage | None:
        if self.usage is None or self.usage.cost is not None:
            return self.usage
        tier = self.tier or model.options.get("service_tier")
        # The name that was asked for may be an alias, such as an Azure deployment's.
        names = dict.fromkeys(filter(None, [self.served_model, model.name]))
        costs = (cost_of(self.usage, name, model.address, tier) for name in names)
        return replace(self.usage, cost=next((cost for cost in costs if cost is not None), None))


def cost_of(usage: Usage, name: str, address: str | None, tier: str | None = None) -> float | None:
    """Return the cost in US dollars, or None if the price list does not have it."""
    prices = library()
    counts = prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    urls: list[str | None] = [address or ""]
    if _CLOSED.match(name):
        urls.append(None)
    for url in urls:
        price = functools.partial(prices.calc_price, counts, name, provider_api_url=url)
        with contextlib.suppress(Exception):  # a pricing error must not lose a paid reply
            total = price(price_context={"service_tier": tier} if tier else None).total_price
            # For a tier that it does not list, the library gives the standard price.
            is_too_low = tier in _PREMIUM_TIERS and total and total == price().total_price
            return None if is_too_low else float(total)
    return None


def _usage_of(reported: dict[str, Json]) -> Usage:
    counts = {
        name: next(filter(None, (_count(_at(reported, path)) for path in paths)), 0)
        for name, paths in _COUNT_FIELDS.items()
    }
    cache = counts["cached_tokens"] + counts["cache_write_tokens"]
    unlisted = _count(reported.get("total_tokens")) - counts["input_tokens"]
    unlisted -= counts["output_tokens"]
    # Some servers leave cached tokens out of the input, and some leave reasoning out of the output.
    if cache > counts["input_tokens"] or (cache and cache == unlisted):
        counts["input_tokens"] += cache
        unlisted -= cache
    if unlisted > 0 and counts["input_tokens"]:
        counts["output_tokens"] += unlisted
        counts["reasoning_tokens"] = counts["reasoning_tokens"] or unlisted
    cost = reported.get("cost")  # OpenRouter says what it has charged
    is_charged = isinstance(cost, int | float) and 0 < cost < math.inf
    return Usage(cost=cost if is_charged and not reported.get("is_byok") else None, **counts)


def _at(data: Json, path: str) -> Json:
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _count(tokens: Json) -> int:
    return int(tokens) if isinstance(tokens, int | float) and 0 <= tokens < 2**31 else 0
