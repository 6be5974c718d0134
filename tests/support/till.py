"""The agent of the sample with recorded inputs. Its tool's code and values must not change."""

import datetime

from durable_agent import Agent, tool
from durable_agent.testing import ScriptedModel
from support.obedient import obedient

PROMPT = "use price tea"
PRICES = {"tea": 2, "since": datetime.date(2026, 1, 1), "sizes": {"small", "large"}, "vat": 0.2}
SOLD = []


@tool(replay="safe")
def price(item: str) -> str:
    SOLD.append(item)
    return f"{item} costs {PRICES[item]}"


def agent(journal):
    return Agent("till", model=ScriptedModel(obedient), tools=[price], journal=journal)
