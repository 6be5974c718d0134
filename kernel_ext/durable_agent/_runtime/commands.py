"""The user's commands on steps, runs and sessions: approve, deny, pause, resume, cancel and others.

A command runs on the commit loop, and makes its checks before it writes.
"""

import time
from contextvars import Context

from .._core import budgets, precedents
from .._core import events as e
from .._core.closing import cut_off
from .._core.data import Json, digest, encode
from .._core.errors import InvalidInput, listing
from .._core.gates import has_expired
from .._core.state import Run, SessionState, Step
from .._core.step_kinds import CODE_KINDS
from .._features.children import ownership
from .._secrets.masking import secrets_in
from .._tools.interface import BadArguments
from . import endings
from .agents import Definition
from .engine import Engine
from .run_status import LONG_SLEEP, missing_code

RESTART_WINDOW = 1.0
"""A shutdown within this many seconds of an interrupt means that a restart caused the interrupt."""


def approve(
    engine: Engine, state: SessionState, step: Step, arguments: dict[str, Json] | None
) -> None:
    engine.ledger.catalog.require_here(state.id)
    if step.approved and step.status != "denied":
        if arguments is not None and digest(arguments) != digest(step.input):
            raise InvalidInput(
                f"Step {step.number} has already been approved, with {encode(step.input)}. "
                "Nothing was changed. Fork the session to try other arguments."
            )
    else:
        run = require_open_gate(engine, state, step)
        edited = arguments is not None and digest(arguments) != digest(step.offered)
        if edited and arguments is not None:
            _check_edited_arguments(engine, state, run, step, arguments)
        approval = e.GateApproved(step=step.number, arguments=arguments if edited else None)
        engine.ledger.write(state.id, approval)
    if step.outcome is None:
        continue_session(engine, state)


def require_open_gate(engine: Engine, state: SessionState, step: Step) -> Run:
    run = _run_at_gate(engine, state, step, "approved")
    runs = [run, *(owner.run for owner in ownership.owners(engine.ledger, state))]
    if any(each.paused and each.paused.cause == "edit" for each in runs):
        raise InvalidInput(
            f"Step {step.number} is on an old line, left behind when its prompt was edited. "
            "Nothing was approved. Resume that line first if you mean to go on with it."
        )
    if has_expired(step, time.time()):
        raise InvalidInput(
            f"The deadline of step {step.number} has passed, so it counts as denied. Nothing was "
            "approved. Resume the run, and ask for the call again."
        )
    return run


def _check_edited_arguments(
    engine: Engine, state: SessionState, run: Run, step: Step, arguments: dict[str, Json]
) -> None:
    text, proposed = encode(arguments), encode(step.offered)
    if any(text[start:end] not in proposed for start, end in secrets_in(text)):
        raise InvalidInput(
            "Those arguments hold a key or a password, which the journal never stores. Nothing was "
            "approved, and the call still waits. Let the tool read it from the environment."
        )
    if tool := engine.scheduler.plan_inputs_builder(state, run).tool(step):
        try:
            engine.loop.ask_caller(step.id, lambda: tool.check(arguments))
        except BadArguments as error:
            raise InvalidInput(f"{error} Nothing was approved, and the call still waits.") from None
    elif run.configured and (spec := run.configured.agent.tools.get(step.name)):
        # Without the tool's code, the stored schema can still detect a misspelt name.
        names, required = spec.parameters["properties"], spec.parameters.get("required", ())
        if not {*required} <= arguments.keys() <= names.keys():
            raise InvalidInput(
                f"{step.name} takes {listing(names)}, not {listing(arguments)}. "
                "Nothing was approved, and the call still waits."
            )


def deny(engine: Engine, state: SessionState, step: Step, reason: str) -> None:
    if step.status == "denied":
        return
    # Any call that has not started can be denied. This lets a run continue when its tool no longer
    # exists.
    if step.kind not in CODE_KINDS or step.outcome or step.attempts:
        _run_at_gate(engine, state, step, "denied")
    engine.ledger.write(state.id, e.StepEnded(step=step.number, status="denied", error=reason))
    continue_session(engine, state)


def keep(engine: Engine, state: SessionState, step: Step) -> None:
    """Keep the result that the call had with its earlier inputs, instead of calling again."""
    if step.reused and step.approved:
        return
    require_open_gate(engine, state, step)
    gate, sessions = step.gate, engine.ledger.catalog.sessions
    if not (gate and gate.earlier and gate.earlier[0] in sessions):
        raise InvalidInput(
            f"Step {step.number} has no earlier result to keep. Nothing was changed. "
            "Approve the call or deny it."
        )
    home = engine.ledger.state_of(gate.earlier[0])
    earlier = home.step(gate.earlier[1])
    precedent = precedents.Precedent(home, home.runs[earlier.run or ""], earlier)
    if precedents.changed_documents(state, precedent, {change.name for change in earlier.changes}):
        raise InvalidInput(
            f"The earlier result of step {step.number} changed a document that is different now, "
            "so it cannot be kept. Nothing was changed. Approve the call or deny it."
        )
    for event in precedents.reuse(state, step, precedent, kept=gate.inputs):
        endings.write(engine, state, event)
    continue_session(engine, state)


def _run_at_gate(engine: Engine, state: SessionState, step: Step, verb: str) -> Run:
    run = state.run_of(step)
    if step.status != "waiting" or run is None or step.gate is None:
        raise InvalidInput(
            f"Step {step.number} cannot be {verb}: it is {step.status}, not waiting at a gate. "
            "Nothing was changed. `run.pending` lists the steps that wait."
        )
    require_live(engine, state)
    return run


def continue_session(engine: Engine, state: SessionState) -> None:
    """Continue a session and its parents after a decision. A run that lacks code keeps waiting."""
    for each in [state, *(owner.state for owner in ownership.owners(engine.ledger, state))]:
        if engine.scheduler.runs(each.id) or not (
            each.head and missing_code(engine, each, each.head)
        ):
            engine.scheduler.drive(each.id)


def require_live(engine: Engine, state: SessionState) -> None:
    entry = engine.ledger.entry(state.id)
    engine.ledger.catalog.require_here(state.id)
    if entry.archived:
        raise InvalidInput(
            f"The session {entry.name!r} is archived, so nothing more happens in it. "
            "Fork it, or use its name to start over."
        )


def pause(engine: Engine, state: SessionState, run: Run) -> None:
    if not run.ended and not (run.paused and run.paused.cause == "user"):
        reason = "It was paused. resume() goes on with it."
        engine.ledger.write(state.id, e.RunPaused(run=run.id, cause="user", reason=reason))


def stop(engine: Engine, state: SessionState, run: Run) -> None:
    """Pause a run for the Stop button or Ctrl-C. A run that waits for a person is not changed."""
    soon = time.time() + LONG_SLEEP
    has_short_sleep = any(
        step.kind == "sleep" and (step.due or 0) < soon for step in run.open.values()
    )
    if not (run.status in ("running", "queued") or (has_short_sleep and run.status == "waiting")):
        return
    if engine.leaving or state.id in engine.ledger.catalog.moves.gone:
        return
    reason = "It was stopped. Run its cell again to go on."
    engine.ledger.write(state.id, e.RunPaused(run=run.id, cause="stop", reason=reason))
    engine.stops[state.id, run.id] = time.monotonic()
    for step in run.open.values():
        if step.kind == "model" and step.id in engine.scheduler.attempts.running:
            engine.scheduler.attempts.abandon(step)
            engine.ledger.write(state.id, cut_off(step, "The reply was stopped.", time.time()))


def lift_restart_stops(engine: Engine, shutdown_at: float) -> None:
    """Undo the pauses that a kernel restart's interrupt caused. Safe to call from any thread.

    Such a pause may be in the commit that is being made right now.
    """
    with engine.loop.lock:
        stops = [key for key, when in engine.stops.items() if shutdown_at - when < RESTART_WINDOW]

    def lift() -> None:
        for state, run in [engine.locate(*key) for key in stops]:
            if run.paused and run.paused.cause == "stop":
                engine.ledger.write(state.id, e.RunResumed(run=run.id))

    if stops:
        engine.loop.call(lift)


def resume(engine: Engine, state: SessionState, run: Run, context: Context | None = None) -> None:
    if run.over:
        return
    require_live(engine, state)
    if context is not None:
        engine.scheduler.bindings.offer_context(state.id, run.id, context)
    ledger = engine.ledger
    # A subagent and its parent runs resume together.
    for place in [*ownership.descendants(ledger, run), *ownership.owners(ledger, state, run)]:
        _resume_one(engine, place.state, place.run)
    _resume_one(engine, state, run)


def _resume_one(engine: Engine, state: SessionState, run: Run) -> None:
    # Choose the agent before `RunResumed` is written, because a newer agent takes over a run while
    # that run is stuck.
    source = engine.scheduler.agent_of(state, run)
    engine.scheduler.inputs.accept(state, run)
    if (run.paused or run.ended) and not run.over:
        turns, granted = False, None
        if run.paused and run.paused.cause == "limit":
            known = run.configured and run.configured.agent
            is_here = source and not engine.coordinator.is_elsewhere(state)
            agent = source._definition().spec if source and is_here else known
            spent = ownership.usage_of(engine.ledger, state, run)
            turns = not agent or budgets.out_of_turns(run, agent)
            granted = spent if agent and budgets.over_budget(run, agent, lambda: spent) else None
        engine.ledger.write(state.id, e.RunResumed(run=run.id, extra_turns=turns, granted=granted))
    engine.scheduler.drive(state.id, run)


def cancel(
    engine: Engine, state: SessionState, run: Run, reason: str = "The run was cancelled."
) -> None:
    if not run.over:
        above = [owner.state for owner in ownership.owners(engine.ledger, state, run)]
        endings.cancel(engine, state, run, reason)
        if above:
            continue_session(engine, above[0])


def archive(engine: Engine, state: SessionState) -> None:
    if engine.ledger.entry(state.id).archived:
        return
    is_gone = state.id in engine.ledger.catalog.moves.gone
    if not is_gone:
        for run in list(state.unfinished.values()):
            if not run.ended and (run.paused is None or run.paused.rule.lifts_itself):
                paused = e.RunPaused(run=run.id, cause="user", reason="Its session was archived.")
                engine.ledger.write(state.id, paused)
    engine.ledger.write(state.id, e.SessionArchived())
    for step in state.steps:
        for child in ownership.children_of(engine.ledger, step):
            if engine.ledger.entry(child.state.id).created.owner == state.id:
                archive(engine, child.state)


def resume_by_itself(engine: Engine, session: str) -> None:
    """Resume a run that an earlier kernel left unfinished, if that cannot surprise the user."""
    scheduler, state = engine.scheduler, engine.ledger.state_of(session)
    run = state.head
    has_owner = any(ownership.owners(engine.ledger, state))  # a child resumes with its parent
    if scheduler.runs(session) or run is None or has_owner or missing_code(engine, state, run):
        scheduler.wake(session)
        return
    if not engine.coordinator.may_take_up(state, run):
        return
    source = scheduler.agent_of(state, run)
    assert source is not None
    changed = what_has_changed(run, source._definition())
    for child in ownership.descendants(engine.ledger, run):
        if subagent := scheduler.agent_of(child.state, child.run):
            changed = changed or what_has_changed(child.run, subagent._definition())
    if changed and not (run.paused or run.ended):
        reason = f"{changed} Resume it if that is right."
        engine.ledger.write(session, e.RunPaused(run=run.id, cause="changed", reason=reason))
    scheduler.drive(session)


def what_has_changed(run: Run, agent: Definition) -> str | None:
    changed: list[str] = []
    if run.pinned and run.pinned not in agent.spec.stored_fingerprints:
        changed.append("the agent that this fork was given has gone")
    if before := run.configured:
        was, now = before.agent.model.address, agent.spec.model.address
        if was != now:
            changed.append(f"the model's address was {was} and is now {now}")
    return f"Since it last ran, {' and '.join(changed)}." if changed else None
