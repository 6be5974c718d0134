"""What a call cost, by the list prices that genai-prices ships. Nothing is fetched."""

import contextlib
import functools
import importlib
import re
from typing import Any

from .._core.settings import ModelSpec

# At an unknown address, such as a gateway's, only models that nobody but their makers can serve
# get their list price. Any other may be running on this machine, for nothing.
_CLOSED = re.compile(r"gpt-(?!oss)|o\d|claude|gemini|grok")


@functools.cache
def library() -> Any:
    """Importing it takes half a second, which the first call spends off the event loop."""
    return importlib.import_module("genai_prices")


def cost_of(model: ModelSpec, read: int, written: int, cached: int) -> float | None:
    """In US dollars. `cached` is the part of the tokens read that the provider had cached."""
    prices = library()
    usage = prices.Usage(
        input_tokens=read, output_tokens=written, cache_read_tokens=min(cached, read)
    )
    for address in [model.address or "", *([None] if _CLOSED.match(model.name) else [])]:
        with contextlib.suppress(Exception):  # a reply that was paid for is not lost for its price
            return float(prices.calc_price(usage, model.name, provider_api_url=address).total_price)
    return None
