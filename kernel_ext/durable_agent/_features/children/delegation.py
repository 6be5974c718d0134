"""Starts the child run that does a step's work.

The step's intent and the child run are written in one commit, so a crash leaves both or neither.
"""

from typing import TYPE_CHECKING

from ..._core import events as e
from ..._core.data import Json, as_text, digest, encode
from ..._core.errors import InvalidInput
from ..._core.plan import MAX_DEPTH
from ..._core.repeats import last_tried
from ..._core.state import Run, SessionState, Step
from ..._runtime.attempts import intent_of
from ..sessions import branches
from . import ownership

if TYPE_CHECKING:
    from ..._runtime.engine import Engine


def request_digest(kind: str, text: str, items: Json = None) -> str:
    if kind == "workflow":
        return digest([kind, text])
    return digest([text, items] if items else text)


def start(
    engine: "Engine", state: SessionState, run: Run, step: Step, kind: str, name: str
) -> None:
    try:
        child = _child(engine, state, run, step, kind, name)
    except InvalidInput as error:
        ended = e.StepEnded(step=step.number, status="failed", error=str(error))
        engine.ledger.write(state.id, ended)
    else:
        engine.ledger.write(state.id, intent_of(step, "safe", digest(step.input), child))


def _child(
    engine: "Engine", state: SessionState, run: Run, step: Step, kind: str, name: str
) -> tuple[str, str]:
    """Resume, find or create the step's child run. Returns its session id and run id."""
    ledger, owner = engine.ledger, (state.id, step.number)
    above = [state.id, *(place.state.id for place in ownership.owners(ledger, state, run))]
    if len(above) > MAX_DEPTH:
        what = "Subagents" if step.kind == "tool" else "Agents and workflows"
        raise InvalidInput(f"{what} go at most {MAX_DEPTH} deep. Do the task yourself.")
    asked = step.input
    text = encode(asked["arguments"]) if kind == "workflow" else as_text(asked["prompt"])
    wanted = request_digest(kind, text, asked.get("items"))

    tried = last_tried(state, step)
    earlier = ownership.child_of(ledger, tried) if tried else None
    if earlier and earlier.run.ended and earlier.run.ended.resumable and not earlier.step.inherited:
        engine.scheduler.agent_of(earlier.state, earlier.run)  # a newer agent may fix the failure
        ledger.write(earlier.state.id, e.RunResumed(run=earlier.run.id))
        return earlier.state.id, earlier.run.id
    request = ledger.catalog.named.get((f"agent:{name}", asked.get("request_id")))
    if request and (results := ledger.catalog.visible(request)) and not earlier:
        if request.digest != wanted or results[-1][0] in above:
            raise InvalidInput(f"request_id {asked['request_id']!r} already names another run.")
        return results[-1]

    if "session" not in asked:
        ownership.create_session(ledger, session := branches.new_id(), owner, name)
    elif (entry := ledger.catalog.names.get(asked["session"])) is None:
        session = branches.create(engine, asked["session"], for_run=False).id
    elif (session := entry.id) in above:
        raise InvalidInput(f"The session {entry.name!r} is waiting for this very call.")
    else:
        branches.end_abandoned_runs(engine, ledger.state_of(session))
    requested = e.RunRequested(
        run=(child := branches.new_id()),
        # With the same request as the earlier child, the run asks before repeating an unsafe call.
        request=earlier.run.request if earlier and not earlier.step.inherited else child,
        agent=name,
        prompt=text,
        digest=wanted,
        request_id=asked.get("request_id"),
        origin=e.Origin(outside=True),
        workflow=kind == "workflow",
        owner=owner,
    )
    ledger.write(session, requested)
    note_sources_of_child(engine, state, step, session, child)
    if "items" in asked:
        ledger.write(session, e.RunAttached(run=child, items=asked["items"]))
    return session, child


def note_sources_of_child(
    engine: "Engine", state: SessionState, step: Step, session: str, child: str
) -> None:
    """Let a new child run reuse results from the matching children of the step's earlier calls.

    A call that is made again starts its child again, so the new child redoes the earlier child.
    """
    run = state.run_of(step)
    history = engine.scheduler.inputs.history(state, run) if run else None
    place = len(dict.fromkeys(step.called))
    earlier = (
        [list(dict.fromkeys(each.step.children)) for each in history.of(step)] if history else []
    )
    if sources := [found[place] for found in earlier if place < len(found)]:
        request = engine.locate(session, child)[1].request
        engine.ledger.write(session, e.RunRedone(run=child, request=request, sources=sources))


def start_rollback(engine: "Engine", state: SessionState, run: Run, step: Step) -> None:
    """Start an undo step whose work is to roll back a child run."""
    ledger, target = engine.ledger, (step.input["session"], step.input["run"])
    ledger.write(state.id, intent_of(step, "safe", digest(step.input), target))
    if found := ownership.find(ledger, *target):
        before, again = found[1].rollback, bool(run.rollback and run.rollback.again)
        error, owner = before.error if before else None, (state.id, step.number)
        begun = e.RollbackBegun(run=target[1], error=error, again=again, owner=owner)
        branches.begin_rollback(engine, found[0], begun)
