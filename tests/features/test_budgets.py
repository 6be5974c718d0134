import genai_prices
import pytest

from durable_agent._core.usage import Usage
from durable_agent._integrations.models.prices import cost_of
from support.server import Stream, delta

pytestmark = pytest.mark.slow

PROMPT = "\n".join(f"use look {number}" for number in range(5))


def price(read, written, cached=0):
    usage = genai_prices.Usage(input_tokens=read, output_tokens=written, cache_read_tokens=cached)
    return float(genai_prices.calc_price(usage, "gpt-5-mini", provider_id="openai").total_price)


def test_cost_counts_every_attempt_and_cached_tokens(desk, server, quick_retries):
    usage = {"prompt_tokens": 900, "completion_tokens": 7}
    usage["prompt_tokens_details"] = {"cached_tokens": 800}
    server.queue = [Stream([delta(content="Hal"), {"usage": usage}], done=False)]
    run = desk.agent(model="gpt-5-mini").run("hello")
    assert (run.usage.input_tokens, run.usage.output_tokens) == (910, 12)
    assert run.usage.cost == pytest.approx(price(900, 7, 800) + price(10, 5))
    assert run.usage.cost < price(910, 12)
    assert desk.journal.sql("SELECT cost FROM sessions") == [(pytest.approx(run.usage.cost),)]
    assert run.session.fork(1).usage.cost == 0


@pytest.mark.parametrize("reply", [None, Stream([delta("stop", content="No count.")])])
def test_unknown_price_is_not_zero(desk, server, reply):
    server.queue = [reply]
    run = desk.agent(model="gpt-5-mini" if reply else "my-own").run("hello")
    assert (run.usage.cost, desk.journal.sql("SELECT cost FROM sessions")) == (None, [(None,)])


def test_open_model_has_a_price_only_at_an_address_that_sells_it():
    def at(address):
        return cost_of(Usage(input_tokens=9, output_tokens=9), "deepseek-chat", address)

    assert (at("http://localhost:11434/v1"), at("https://api.deepseek.com") > 0) == (None, True)


@pytest.mark.parametrize(
    ("budget", "a_call"), [("token_budget", 15), ("cost_budget", price(10, 5))]
)
def test_run_pauses_at_its_budget_and_goes_on_when_that_is_raised(desk, server, budget, a_call):
    agent = desk.agent(model="gpt-5-mini", **{budget: type(a_call)(1.9 * a_call)})
    run = agent.run(PROMPT)
    assert (run.status, server.count, budget in run.reason) == ("paused", 2, True)
    assert (run.resume().status, server.count) == ("paused", 4)
    setattr(agent, budget, 100 * a_call)
    assert (run.wait().status, server.count) == ("done", 6)


def test_failed_attempts_count_against_the_budget(desk, server, quick_retries):
    usage = {"usage": {"prompt_tokens": 60, "completion_tokens": 0}}
    server.queue = [Stream([delta(content="Hal"), usage], done=False) for _ in range(4)]
    run = desk.agent(model="m", token_budget=100).run("hello")
    assert (run.status, server.count) == ("paused", 2)


def test_cost_budget_that_cannot_be_kept_says_so(desk, server):
    run = desk.agent(model="my-own", cost_budget=5).run(PROMPT)
    assert (run.status, server.count, "unknown" in run.reason) == ("paused", 1, True)
    assert run.resume().status == "done"
