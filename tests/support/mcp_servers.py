"""Starting MCP servers, and agents that call them."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from durable_agent import Agent
from durable_agent.testing import ScriptedModel, ToolCall
from support.waiting import until

SDK = [sys.executable, str(Path(__file__).with_name("mcp_sdk.py"))]


def plain(*tools, **settings):
    program = str(Path(__file__).with_name("mcp_plain.py"))
    return [sys.executable, "-IS", program, json.dumps({"tools": tools, **settings})]


def caller(tools, *calls, name="caller", **options):
    """An agent that makes one call a turn. Each is a name, or a name and arguments."""
    script = [ToolCall(*([call] if isinstance(call, str) else call)) for call in calls]
    return Agent(name, model=ScriptedModel([*script, "done"]), tools=tools, **options)


def calls_of(run):
    return [step for step in run.steps if step.kind == "tool"]


def made(tools, *calls):
    """The steps of those calls, in a run that needs no person."""
    run = caller([tools], *calls).run("go")
    assert run.status == "done", run.reason
    return calls_of(run)


def offered(agent):
    return agent.__definition__().spec.tools


def pids():
    return [*map(int, Path("pids").read_text().split())]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def listening(command, port, **options):
    def answers():
        assert process.poll() is None, "the server has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            until(answers)
            yield process
        finally:
            process.kill()
