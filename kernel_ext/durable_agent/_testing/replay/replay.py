"""Replays a session and its child sessions, and reports the earliest difference."""

import os
import tempfile
from pathlib import Path
from typing import Literal

from ..._api.agent import Agent
from ..._api.handles import Session
from ..._api.workflow import Workflow
from ..._core.errors import InvalidInput
from ..._runtime.agents import AgentSource
from ..._transfer import files
from ..._transfer.bundle import Bundle
from . import code_calls
from .report import Difference, ReplayReport
from .stage import Stage
from .walk import Recording, Walk

Mode = Literal["recorded", "live"]


def replay(
    session: Session | str | os.PathLike[str],
    agent: Agent | Workflow,
    *,
    tools: Mode = "recorded",
    hooks: Mode = "recorded",
) -> ReplayReport:
    """Compare the current agent or workflow with a recorded session, and find the first difference.

    No model is called, and the session's journal is only read. Replies, results, approvals and
    signals come from the recording.

    Args:
        session: A session, or the path of a file that `journal.load` could read.
        agent: The agent or the workflow as it is now.
        tools: With "live", safe tools and tasks really run, and must give the recorded results.
        hooks: With "live", the hooks that can rewrite or block are called, and must make the
            recorded decisions.

    Returns:
        A report with `ok` and `first_difference`, which displays as a diff.
    """
    check_arguments(agent, tools, hooks)
    bundle = _bundle(session, every_document=tools == "live")
    with tempfile.TemporaryDirectory() as folder:
        stage = Stage(bundle, Path(folder), tools == "live", hooks == "live")
        try:
            first = _first_difference(stage, agent)
        finally:
            stage.close()
    if first is None and not (stage.steps or stage.decisions):
        raise _nothing_for(bundle, agent)
    return ReplayReport(first, stage.steps, [*stage.notes])


def check_arguments(agent: object, tools: object, hooks: object) -> None:
    if not isinstance(agent, Agent | Workflow):
        raise InvalidInput(f"A replay takes an Agent or a workflow, not {agent!r}.")
    for name, mode in (("tools", tools), ("hooks", hooks)):
        if mode not in ("recorded", "live"):
            raise InvalidInput(f'{name}= is "recorded" or "live", not {mode!r}.')


def _bundle(session: object, *, every_document: bool) -> Bundle:
    if isinstance(session, Session):
        return session.__ref__.client.bundle_of(session.__ref__.id, every_document=every_document)
    if not isinstance(session, str | os.PathLike):
        raise InvalidInput(
            f"A replay takes a Session, such as run.session, or a file's path, not {session!r}."
        )
    return files.read(session)


def _nothing_for(bundle: Bundle, agent: AgentSource) -> InvalidInput:
    return InvalidInput(
        f"The session {bundle.name(bundle.sessions[0])!r} has no step that any "
        f"{agent.__kind__} made, "
        "so there is nothing to replay. Give a session in which one has run."
    )


def _first_difference(stage: Stage, agent: AgentSource) -> Difference | None:
    root = stage.bundle.sessions[0]
    found: list[tuple[float, Difference]] = []
    recordings = {root: Recording(stage.bundle.history(root))}
    waiting = {root: _agents_by_run(stage, recordings[root], agent)}
    walked: set[tuple[str, str]] = set()
    while waiting:
        for session, agents in waiting.items():
            if session not in recordings:
                recordings[session] = Recording(stage.bundle.history(session))
            walked |= {(session, run) for run in agents}
            if difference := Walk(stage, session, recordings[session], agents).first_difference():
                found.append(difference)
        waiting = {}
        for (session, run), child in stage.children.items():
            if (session, run) not in walked:
                waiting.setdefault(session, {})[run] = child
    return min(found, key=lambda pair: pair[0])[1] if found else None


def _agents_by_run(
    stage: Stage, recording: Recording, agent: AgentSource
) -> dict[str, AgentSource]:
    """Choose the current agent or workflow that replays each recorded run, by run id.

    `agent` replays the runs that have its name. If there are none, it replaces the last recorded
    agent of the same kind. Other runs use the latest definition with their name.
    """
    runs = recording.state.runs.values()
    names = [run.agent for run in runs if run.kind == agent.__kind__]
    if not names:
        raise _nothing_for(stage.bundle, agent)
    own = agent.name if agent.name in names else names[-1]
    by_run = {}
    for run in runs:
        is_own = (run.kind, run.agent) == (agent.__kind__, own)
        if found := agent if is_own else code_calls.defined_as(run.kind, run.agent, None):
            by_run[run.id] = found
        else:
            stage.note(f"The {run.kind} {run.agent!r} was not replayed: it is not defined.")
    return by_run
