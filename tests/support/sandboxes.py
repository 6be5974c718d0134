"""An agent whose prompt lists the calls that it is to make in its sandbox."""

import json

import psutil

from durable_agent import Agent
from durable_agent.testing import ScriptedModel, ToolCall


def follow(messages):
    """A turn is Python code, a pair of a tool and its arguments, or a dict with several turns."""
    # A tool's images follow its result, as a user's message with parts.
    messages = [m for m in messages if not isinstance(m["content"], list)]
    start = max(i for i, m in enumerate(messages) if m["role"] == "user")
    turns, since = json.loads(messages[start]["content"]), messages[start + 1 :]
    taken = sum(m["role"] == "assistant" for m in since)
    if taken == len(turns):
        return since[-1]["content"] if since else "Nothing to do."
    calls = turns[taken]["together"] if isinstance(turns[taken], dict) else [turns[taken]]
    return [
        ToolCall("run_python", {"code": c}) if isinstance(c, str) else ToolCall(*c) for c in calls
    ]


def sh(command):
    return ["shell", {"command": command}]


def prompt(*turns):
    return json.dumps(turns)


def analyst(box, journal, requests=None, **options):
    def model(messages):
        if requests is not None:
            requests.append(messages)
        return follow(messages)

    return Agent("analyst", model=ScriptedModel(model), tools=[box], journal=journal, **options)


def calls(run):
    return [step for step in run.steps if step.kind == "tool"]


def results(run):
    return [step.output if step.status == "done" else step.error for step in calls(run)]


def files_of(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in found}


def sandbox_processes(pid=None):
    """The processes of the sandboxes that a process has started."""
    found = []
    for child in psutil.Process(pid).children():
        try:
            if child.name() == "bwrap":
                found += [child, *child.children(recursive=True)]
        except psutil.NoSuchProcess:
            continue
    return found
