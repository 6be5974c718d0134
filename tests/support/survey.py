"""One conversation with all that providers disagree about. As a program, it hangs half-way."""

import json
import sys
import threading
from pathlib import Path

from PIL import Image
from pydantic import BaseModel

from durable_agent import Agent, Journal, OpenAIModel, tool
from durable_agent._core import retries
from durable_agent._integrations.models import providers
from durable_agent.testing import ToolCall
from support.providers import table_for

PROMPT = "Survey the field."


class Survey(BaseModel):
    results: list[str]


def mind(messages):
    results = [message["content"] for message in messages if message["role"] == "tool"]
    match len(results):
        case 0:
            return [ToolCall("measure", {"corner": [1.5, 2]}), ToolCall("plot", {})]
        case 2:
            return [ToolCall("dig", {})]
        case 3:
            return [ToolCall("measure", {"corner": [3, 4]}), ToolCall("plot", {})]
    return json.dumps({"results": [results[0], results[2], results[3]]})


@tool(replay="safe")
def measure(corner: tuple[float, float]) -> str:
    return f"area {corner[0] * corner[1]}"


@tool(replay="safe")
def plot() -> Image.Image:
    return Image.new("RGB", (2, 2), "green")


@tool(replay="safe")
def dig() -> str:
    if __name__ == "__main__":
        sys.stdout.write("digging\n")
        sys.stdout.flush()
        threading.Event().wait()
    return "clay"


def surveyor(name, provider, url, journal):
    return Agent(
        name,
        model=OpenAIModel(f"from-{provider}", base_url=url),
        instructions="Be exact.",
        tools=[measure, plot, dig],
        output_type=Survey,
        journal=journal,
    )


def main(path, provider, url, recognised, *sessions):
    retries.FIRST_DELAY = 0.01
    providers.PROVIDERS = table_for(json.loads(recognised))
    journal = Journal(Path(path))
    for session in sessions:
        surveyor(session, provider, url, journal).start(
            PROMPT, session=session, request_id="survey"
        )
    threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
