"""Images on their way to a model."""

import pytest
from PIL import Image

from durable_agent import tool
from durable_agent.testing import ToolCall
from support.server import error

pytestmark = pytest.mark.slow

RED, BLUE = (Image.new("RGB", (2, 2), colour) for colour in ("red", "blue"))


@tool(replay="safe")
def draw(item: str):
    return RED


def shapes(request):
    return [
        (
            m["role"],
            m["content"] if isinstance(m["content"], str) else [p["type"] for p in m["content"]],
        )
        for m in request["messages"]
    ]


def test_image_is_part_of_its_prompt_and_of_a_fork_of_that(desk, server):
    server.queue = ["Red.", "Still red."]
    run = desk.agent(model="m").run(["Which colour?", RED], request_id="q")
    assert shapes(server.requests[0]) == [("user", ["text", "image_url"])]
    assert desk.agent(model="m").run(["Which colour?", RED], request_id="q") == run
    run.session.fork(1, output="Sure?").resume()
    first, second = (request["messages"][0]["content"] for request in server.requests)
    assert (first[1], second[0]["text"]) == (second[1], "Sure?")
    assert first[1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")


def test_images_of_results_follow_the_last_result(desk, server):
    server.queue = [[ToolCall("draw", {"item": "a"})] * 2, "Two."]
    assert desk.agent(draw, model="m").run("Draw.").output == "Two."
    sent = shapes(server.requests[-1])
    assert [role for role, _ in sent] == ["user", "assistant", "tool", "tool", "user"]
    assert sent[-1][1] == ["text", "image_url", "image_url"]


def test_model_that_takes_no_images_is_told_of_them(desk, server, quick_retries):
    server.queue = [error(500, "image input is not supported"), "I cannot see."]
    run = desk.agent(model="m").run(["Which colour?", BLUE])
    assert (run.output, run.steps[1].attempts) == ("I cannot see.", 2)
    assert "An image is left out" in server.last_prompts[0]
