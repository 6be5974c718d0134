"""Commands for workflows: send a signal, and resolve an interrupted task.

Each command validates its input before it writes anything.
"""

import functools
from collections.abc import Sequence

from ..._core import events as e
from ..._core.closing import once_more
from ..._core.data import Json, decode, digest
from ..._core.errors import InvalidInput
from ..._core.exact_values import has_both_forms
from ..._core.state import Run, SessionState, Step
from ..._runtime import branches, run_tree
from ..._runtime.continuing import continue_session, require_live
from ..._runtime.engine import Engine
from ..._runtime.interfaces import turn_of
from ..._secrets.masking import mask_data
from ..._tools.exact import HOLDS_A_SECRET
from ..._tools.exact_arrays import Unstorable
from ..._tools.typed import ANYTHING, Typed
from ..._tools.values import explain
from ..sessions import session_commands
from . import mailbox
from .runner import WorkflowRunner


def signal(engine: Engine, state: SessionState, command: session_commands.SessionCommand) -> None:
    if session_commands.stored(engine, state, command):
        return
    (name, value), run = decode(command.text), state.latest
    if run is None or run.flow is None:
        raise InvalidInput("The session is not running a workflow. Nothing was sent.")
    if run.ended or run.rollback:
        what = "being rolled back" if run.ended is None else run.status
        raise InvalidInput(f"The run is {what}, so it takes no more signals. Nothing was sent.")
    if mask_data(value) != value:
        raise InvalidInput(
            "That signal holds a key or a password, which the journal never stores. Nothing was "
            "sent. Send a name for it, and let a task look it up."
        )
    waiting = run_tree.asking(engine.cache, state, run)
    for home, step in [(h, s) for h, s in waiting if (s.kind, s.name) == ("signal", name)][:1]:
        kind = engine.feature(WorkflowRunner).bound(home, home.runs[step.run or ""], step.key)
        check = functools.partial(mailbox.misfit, step, kind, value)
        if problem := engine.loop.ask_caller(step.id, check):
            raise InvalidInput(
                f"That does not fit the signal {name!r}: {problem}. Nothing was sent, and the run "
                "still waits."
            )
    engine.write(state.id, e.SignalSent(run=run.id, id=branches.new_id(), name=name, value=value))
    session_commands.record(engine, state, command, run=run.id)
    continue_session(engine, state)


def resolve(engine: Engine, state: SessionState, step: Step, given: Sequence[object]) -> None:
    """Resolve an interrupted step. `given` has its result, or is empty to make the call again."""
    run = state.run_of(step)
    if run is None or step.status != "interrupted" or step.kind not in ("task", "undo"):
        raise InvalidInput(
            f"Step {step.number} is a {step.kind} that is {step.status}, and only an interrupted "
            "task or undo is resolved. Nothing was changed. `run.pending` lists what waits."
        )
    outputs = [_as_result(engine, state, run, step, value) for value in given]
    if step.successor:
        decided = state.step(step.successor)
        earlier = [decided.stored_output] if decided.outcome and decided.outcome.replaced else []
        if digest(earlier) != digest(outputs):
            raise InvalidInput(
                f"Step {step.number} has been resolved in another way, as step {decided.number}. "
                "Nothing was changed. Fork the session to try this one."
            )
        return
    require_live(engine, state)
    if step.kind == "task" and (run.over or run.rollback):
        raise InvalidInput("The run has ended, so nothing waits for it. Nothing was changed.")
    if run.over and run.rollback:
        branches.begin_rollback(
            engine, state, e.RollbackBegun(run=run.id, error=run.rollback.error)
        )
    number = len(state.steps) + 1
    events: list[e.Event] = [once_more(step, number)]
    if outputs:
        events.append(e.StepEnded(step=number, status="done", output=outputs[0], replaced=True))
    else:
        warning = f"The same call was interrupted at step {step.number}, and may have run."
        events.append(e.GateOpened(step=number, reason="It is run again.", warning=warning))
        events.append(e.GateApproved(step=number, arguments=step.edited))
    for event in events:
        engine.write(state.id, event)
    continue_session(engine, state)


def given_result(kind: Typed, value: object) -> Json:
    """Convert a result that a person gives for a task. Plain data becomes the task's type."""
    try:
        data = kind.dump_argument(value)
        if mask_data(data) != data:
            raise Unstorable(HOLDS_A_SECRET)
    except Unstorable as why:
        raise InvalidInput(f"That result cannot be stored: {why}. Nothing was changed.") from None
    return data


def _as_result(engine: Engine, state: SessionState, run: Run, step: Step, value: object) -> Json:
    turn = turn_of(engine, state, run)
    kind: Typed = getattr(turn and turn.tool(step), "result", ANYTHING)

    def convert() -> Json:
        data = given_result(kind, value)
        try:
            if not has_both_forms(data):
                kind.check(data)
        except Exception as error:
            raise InvalidInput(
                f"That is not a result of {step.name}: {explain(error)}. Nothing was changed."
            ) from None
        return data

    return engine.loop.ask_caller("result", convert)
