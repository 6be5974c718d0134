"""An MCP server beside a real kernel."""

from pathlib import Path

import pytest

from support.mcp_servers import has_ended, pids, plain
from support.waiting import until

pytestmark = pytest.mark.slow

AGENT = f"""
%load_ext durable_agent
from durable_agent import Agent, MCPTools

tools = MCPTools({plain("pay", "look")!r}, needs_approval=False)
support = Agent("support", model="test-model", tools=[tools])
"""


def test_a_run_goes_on_by_itself_once_its_server_is_back(open_notebook, world):
    notebook = open_notebook(set_up=False)
    notebook.run("agent", AGENT)
    notebook.rerun("agent")
    until(lambda: has_ended(pids()[0]))
    world.hold("pay")
    notebook.run("ask", "%%agent support --background\nuse pay 1\nuse look 1")
    world.reached("pay")
    notebook.kill()
    until(lambda: has_ended(pids()[1]))

    Path("down").touch()
    notebook.start()
    assert "cannot log in" in notebook.run("agent").text
    notebook.idle()
    Path("down").unlink()
    world.reached("look")
    assert world.effects == ["pay", "look"]
