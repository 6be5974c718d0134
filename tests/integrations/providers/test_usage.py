"""Every token that a provider bills is counted and priced."""

import genai_prices
import pytest

from durable_agent import OpenAIModel
from support.server import Stream, delta

NAME = "gpt-6.1-terra"


def usage_of(desk, server, reported, name=NAME, tier=None, **options):
    last = {"choices": [], "usage": reported, "service_tier": tier}
    server.queue = [Stream([delta("stop", content="Yes."), last])]
    return desk.agent(model=OpenAIModel(name, **options)).run(f"hello {server.count}").usage


def list_price(name=NAME, **counts):
    return pytest.approx(
        float(genai_prices.calc_price(genai_prices.Usage(**counts), name).total_price)
    )


def test_thinking_that_is_only_in_the_total_is_priced(desk, server):
    usage = usage_of(
        desk, server, {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 915}
    )
    assert (usage.output_tokens, usage.reasoning_tokens) == (905, 900)
    assert usage.cost == list_price(input_tokens=10, output_tokens=905)


@pytest.mark.parametrize(
    "reported",
    [
        {
            "prompt_tokens": 1000,
            "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300},
        },
        {"prompt_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300},
    ],
)
def test_cache_reads_and_writes_are_priced(desk, server, reported):
    name = "claude-sonnet-4-5"
    usage = usage_of(desk, server, reported | {"completion_tokens": 5}, name)
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (1000, 600, 300)
    counts = {"cache_read_tokens": 600, "cache_write_tokens": 300}
    assert usage.cost == list_price(name, input_tokens=1000, output_tokens=5, **counts)


def test_tier_that_served_the_call_sets_its_price(desk, server):
    reported = {"prompt_tokens": 1000, "completion_tokens": 100}
    standard = usage_of(desk, server, reported).cost
    assert usage_of(desk, server, reported, service_tier="priority").cost > 1.5 * standard
    assert (
        usage_of(desk, server, reported, tier="default", service_tier="priority").cost == standard
    )
