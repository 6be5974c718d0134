"""state = fold(events). A live session and a recovered one both come through here."""

from collections.abc import Iterable

from . import events as e
from . import hooks
from .documents import DocumentLog
from .harness_steps import call_key
from .mirrors import Mirror
from .state import Attempt, Break, Flow, Run, SessionState, Step
from .step_kinds import CODE_KINDS, MODEL_KINDS, WAIT_KINDS
from .usage import NOTHING, Tally, Usage


def fold(records: Iterable[e.Record]) -> SessionState:
    state = SessionState()
    for record in records:
        apply(state, record)
    return state


def apply(state: SessionState, record: e.Record) -> None:
    """Take in one event, at a cost that does not grow with the session."""
    before, state.seq, state.at = state.at, record.seq, record.at
    match event := record.event:
        case e.StepPlanned():
            _plan_step(state, event, record)
        case e.StepStarted():
            _start_step(state, event, record)
        case e.StepEnded():
            _end_step(state, event, record)
        case e.AttemptFailed():
            step = state.step(event.step)
            step.attempts[-1].failure, step.attempts[-1].ended_at = event, record.at
            step.failures += not event.cut_off
            _note_inputs(state, step)
            _count(state, step, event.usage)
            if event.trouble == "overflow":
                _note_overflow(state, step.attempts[-1].intent)
        case e.ReplyStreamed():
            state.step(event.step).attempts[-1].partial += event.text
        case e.StepShown():
            state.step(event.step).shown = event
        case e.StepNoted():
            state.step(event.step).notes += (event.text,)
            state.volatile = {
                n: text for n, text in state.volatile.items() if n not in event.epochs
            }
        case e.StepPrinted():
            state.step(event.step).printed += (event.text,)
        case e.StepOutlived():
            state.step(event.step).late_result = event.result
        case e.GateOpened():
            step = _worked_on(state, event.step, record)
            step.gate, step.approved, step.allowed, step.edited = event, False, False, None
            step.opened_at = step.opened_at or record.at
        case e.GateApproved():
            step = state.step(event.step)
            step.approved, step.approved_at, step.edited = True, record.at, event.arguments
            step.allowed, step.approved_by = event.standing, event.by
            step.carried = event.carried
            if event.carried and (owed := state.runs[step.run or ""].owed):
                owed.pop(call_key(step), None)
        case e.HistoryMirrored():
            state.mirrors.setdefault(event.harness, Mirror()).apply(record.seq, event)
        case e.ToolAllowed():
            state.allowed.pop(event.tool, None)
            state.allowed |= {event.tool: record.epoch} if event.allowed else {}
        case e.RequestMade():
            state.asked[event.request] = event
        case e.RunSteered():
            state.runs[event.run].steers[event.id] = event
        case e.SteerWithdrawn():
            state.runs[event.run].steers.pop(event.id, None)
        case e.RunAttached():
            state.runs[event.run].attached = event.items
        case e.DocumentChanged():
            state.documents.setdefault(event.name, DocumentLog()).apply(record.seq, event)
            if event.step is not None:
                state.step(event.step).changes += (event,)
        case e.RunRequested():
            run = Run(event.run, event.request, event.agent, event.prompt, record.epoch)
            run.flow = Flow() if event.workflow else None
            run.owner = event.owner
            run.made_by = _step_id(*event.owner) if event.owner else None
            state.runs[run.id] = state.unfinished[run.id] = run
        case e.CallInputsRead():
            _take_call_inputs(state, event)
        case e.RunInputsRead():
            run = state.runs[event.run]
            run.values, run.values_epoch = event.hashes or None, record.epoch
        case e.InputsChanged():
            _take_changes(state, event)
        case e.RunRedone():
            state.runs[event.run].redone = event
            state.runs[event.run].epoch = record.epoch
        case e.HookDecided():
            _take_decision(state, event, record)
        case e.ModelSwitched():
            state.switch = event
            state.step(event.step).switches += (event,)
        case e.StepCalled():
            state.step(event.step).called += ((event.child, event.child_run),)
        case e.SignalSent():
            state.runs[event.run].signals[event.id] = (event, record.at)
        case e.SignalTaken():
            run = state.runs[event.run]
            run.signals.pop(event.id, None)
            run.refused = (*run.refused[-2:], event.refused) if event.refused else ()
        case e.RollbackBegun():
            run = state.unfinished[event.run] = state.runs[event.run]
            run.rollback, run.rollback_seq, run.owner = event, record.seq, event.owner or run.owner
            run.paused, run.ended, run.epoch = None, None, record.epoch
        case e.RunConfigured():
            state.runs[event.run].configured = event
        case e.RunPaused():
            run = state.runs[event.run]
            run.paused, run.ended = event, None
            run.owed = run.owed if event.rule.keeps_unused_approvals else None
        case e.RunResumed():
            _resume(state, event, record)
        case e.RunRecovered():
            _recover(state, event, before, record)
        case e.RunEnded():
            _end_run(state, event, record)
        case e.SessionCreated():
            state.id = record.stream
            if event.parent is not None:
                _part_from_parent(state, event)


def _plan_step(state: SessionState, event: e.StepPlanned, record: e.Record) -> None:
    number = event.step
    step = Step(
        _step_id(state.id, number),
        number,
        event.key,
        event.kind,
        event.name,
        event.input,
        event.run,
        event.parent,
        event.problem,
        record.seq,
        record.at,
        event.due,
        event.schema,
        event.again,
    )
    state.steps.append(step)
    if step.again:
        (old := state.step(step.again)).successor = number
        if old.attempts and (decision := old.decided("before_tool")):
            step.decisions, step.rewritten = {"before_tool": decision}, old.rewritten
    run = state.run_of(step)
    if run:
        run.steps.append(step)
    if step.kind == "summary":
        state.summary = step
    elif run:
        run.open[step.number] = step
        run.epoch = record.epoch
        if step.kind == "model":
            run.turns += 1
            run.corrections = 0 if step.proposed is None else run.corrections + 1
        elif run.flow and step.kind != "undo":
            _plan_in_flow(run, run.flow, step)
        elif run.steers:
            run.steers.pop(step.key, None)


def _plan_in_flow(run: Run, flow: Flow, step: Step) -> None:
    if step.kind == "prompt":
        # A loop that begins afresh and never waits is still a runaway.
        run.turns_granted = run.turns if flow.waited else run.turns_granted
        run.turns += len(run.steps) > 1
        run.flow, run.interrupted = Flow(), []
        return
    run.turns += 1
    flow.steps[step.key] = step
    flow.waited |= step.kind in WAIT_KINDS
    if step.again:
        flow.unresolved_tasks.pop(step.again, None)
        flow.retry = None if flow.retry == step.again else flow.retry


def _start_step(state: SessionState, event: e.StepStarted, record: e.Record) -> None:
    step = _worked_on(state, event.step, record)
    run = state.run_of(step) or state.latest
    configured = run.configured if run else None
    step.name = event.name
    decision = step.decided("before_model")
    if decision and decision.about != hooks.request_mark(state, event.messages or 0):
        decision = None
    step.attempts.append(Attempt(event, record.at, configured, record.seq, decision))
    tool = configured.agent.tools.get(step.name) if configured and step.kind == "tool" else None
    if event.reused:
        state.reused.add(event.reused)
    elif tool and tool.lost_on_restart:
        state.volatile[record.epoch] = tool.lost_on_restart


def _take_call_inputs(state: SessionState, event: e.CallInputsRead) -> None:
    step = state.step(event.step)
    if run := state.run_of(step):
        run.last_read[step.name] = event
        if run.values and (known := run.values.get(step.name)) and not step.reused:
            now = {name: event.hashes.get(name, digest) for name, digest in known.items()}
            run.values = run.values | {step.name: now}


def _note_inputs(state: SessionState, step: Step) -> None:
    """A call that was cut off has no record, and is taken to have read what its run had."""
    if step.kind in CODE_KINDS and (run := state.run_of(step)):
        step.inputs = run.last_read.get(step.name)
        if step.inputs is None and (hashes := (run.values or {}).get(step.name)):
            step.inputs = e.CallInputsRead(step=step.number, hashes=hashes)


def _take_changes(state: SessionState, event: e.InputsChanged) -> None:
    run = state.runs[event.run]
    if event.step is None:
        run.own_changes += event.changes
    else:
        state.step(event.step).own_changes += tuple(event.changes)
    for change in event.changes:
        for tool, hashes in list((run.values or {}).items()):
            if hashes.get(change.name) == change.before:
                run.values = (run.values or {}) | {tool: hashes | {change.name: change.after}}


def _step_id(session: str, number: int) -> str:
    return f"{session}.{number}"


def _worked_on(state: SessionState, number: int, record: e.Record) -> Step:
    step = state.step(number)
    if step.kind != "summary" and (run := state.run_of(step)):
        run.epoch = record.epoch
    return step


def _end_step(state: SessionState, event: e.StepEnded, record: e.Record) -> None:
    step = state.step(event.step)
    was_running = step.status == "running"
    finished = was_running and event.status in ("done", "failed") and not step.reused
    if was_running:
        _note_inputs(state, step)
        step.attempts[-1].ended_at = record.at
    step.outcome, step.ended_seq, step.ended_at = event, record.seq, record.at
    if event.replaced:
        step.id, step.inherited, step.usage = _step_id(state.id, step.number), False, None
        state.inherited = min(state.inherited, step.number - 1)
        step.shown = step.shown if step.kind == "prompt" else None
        step.inputs, step.own_changes = None, ()
    elif step.kind in MODEL_KINDS and event.status == "done":
        _count_reply(state, step, event.usage)
    else:
        _count(state, step, event.usage or event.delegated)
    if step.kind in ("summary", "reset"):
        _shift_context(state, step)
    if run := state.run_of(step):
        run.open.pop(step.number, None)
        if step.kind == "prompt":
            run.prompt = event.output
        if event.owed:
            run.owed = (run.owed or {}) | {call_key(step): step.number}
        if event.status == "interrupted":
            run.interrupted.append(step)
        run.unreviewed.pop(step.number, None)
        step.unreviewed, step.raw = hooks.needs_review(step), None
        if step.unreviewed:
            run.unreviewed[step.number] = step
        elif run.flow and step.key in run.flow.steps:
            _end_in_flow(run.flow, step)
        if finished:
            run.calls += 1
            run.deaths = 0
            run.deaths_in.pop(step.name, None)


def _take_decision(state: SessionState, event: e.HookDecided, record: e.Record) -> None:
    hooks.take_in(state, event)
    if event.step and event.point in ("after_model", "after_tool"):
        step, flow = state.step(event.step), state.runs[event.run].flow
        step.ended_seq = record.seq
        if flow and step.key in flow.steps:
            _end_in_flow(flow, step)


def _end_in_flow(flow: Flow, step: Step) -> None:
    if step.status == "interrupted" and step.kind == "task":
        flow.unresolved_tasks[step.number] = step
    else:
        flow.unresolved_tasks.pop(step.number, None)
        flow.ended.append(step)


def _shift_context(state: SessionState, step: Step) -> None:
    if step is state.summary:
        state.summary = None
    if step.status == "done":
        state.context, state.failed_summary = step, None
        state.mirrors = {} if step.kind == "reset" else state.mirrors
    elif step.status == "failed" and not (step.failure and step.failure.trouble == "overflow"):
        state.failed_summary = step


def _note_overflow(state: SessionState, intent: e.StepStarted) -> None:
    known = state.overflow
    if known is None or known.name != intent.name or (intent.size or 0) < (known.size or 0):
        state.overflow = intent


def _count_reply(state: SessionState, step: Step, usage: Usage | None) -> None:
    size = step.attempts[-1].intent.size or 0
    if state.overflow and size >= (state.overflow.size or 0):
        state.overflow = None  # the window has grown
    if usage is None:
        _spend(state, step, Usage())  # at a price that nobody knows
        return
    _count(state, step, usage)
    if size and usage.input_tokens and step.kind == "model":
        state.characters_a_token = min(max(size / usage.input_tokens, 0.3), 5)


def _count(state: SessionState, step: Step, usage: Usage | None) -> None:
    if usage is not None:
        step.usage = usage if step.usage is None else step.usage + usage
        _spend(state, step, usage)


def _spend(state: SessionState, step: Step, usage: Usage) -> None:
    state.spent.add(usage)
    if run := state.run_of(step):
        run.spent.add(usage)


def _resume(state: SessionState, event: e.RunResumed, record: e.Record) -> None:
    run = state.runs[event.run]
    run.granted = event.granted or run.granted
    if run.paused and run.paused.cause == "crashes":
        run.deaths, run.deaths_in = 0, {}
    if event.extra_turns:
        run.turns_granted = run.turns
    if run.ended:
        run.corrections, state.failed_summary, state.overflow, state.switch = 0, None, None, None
    if state.only and state.step(state.only).outcome and run.paused:
        state.only = None
    for step in run.open.values():
        step.failures = 0
    run.paused, run.ended, run.epoch = None, None, record.epoch


def _recover(state: SessionState, event: e.RunRecovered, since: float, record: e.Record) -> None:
    run = state.runs[event.run]
    run.epoch = record.epoch
    if not run.steps:
        return
    last = run.steps[-1]
    waiting = last.number if last.outcome is None and not last.attempts else None
    last.breaks += (Break(event, since, record.at, run.usage, run.calls, waiting),)
    # Restarting a kernel while its run waits for a person is no crash loop. A subagent counts its
    # own deaths, since it is where the progress is made.
    working = run.status == "running" and not any(step.child for step in run.open.values())
    if event.steps or (event.died and working):
        run.deaths += 1
    for tool in {step.name for step in map(state.step, event.steps) if step.kind in CODE_KINDS}:
        run.deaths_in[tool] = run.deaths_in.get(tool, 0) + 1


def _end_run(state: SessionState, event: e.RunEnded, record: e.Record) -> None:
    run = state.runs[event.run]
    run.paused, run.ended, run.ended_seq, run.ended_at = None, event, record.seq, record.at
    if event.resumable:
        run.failed_seq = record.seq
        if run.flow:
            run.flow.retry = event.retry
    else:
        state.unfinished.pop(run.id, None)
        run.steers.clear()
        run.signals.clear()
        state.only = None
        for step in list(run.unreviewed.values()):
            hooks.release(run, step, None)


def _part_from_parent(state: SessionState, event: e.SessionCreated) -> None:
    """Keep what had ended. Plan open calls afresh; drop approvals, queued prompts and usage."""
    state.runs = {run.id: run for run in state.runs.values() if run.steps}
    state.unfinished = {run.id: run for run in state.runs.values() if not run.over}
    state.spent, state.allowed = Tally(), {}
    state.only = event.at_step if event.again else None
    state.welcomed &= event.cause == "edit"
    state.asked = state.asked if event.cause == "edit" else {}
    for step in state.steps[state.inherited :]:
        step.inherited = step.outcome is not None
        state.inherited += step.inherited and step.number == state.inherited + 1
        if not step.inherited:
            step.id, step.switches = _step_id(state.id, step.number), ()
            if step.number == state.only:
                step.rewritten = step.input if step.input != step.proposed else None
            else:
                step.decisions, step.rewritten = None, None
            step.gate, step.approved, step.edited, step.usage = None, False, None, None
            step.attempts, step.failures, step.printed, step.breaks = [], 0, (), ()
            step.opened_at, step.approved_at, step.allowed, step.called = None, None, False, ()
            step.inputs, step.own_changes = None, ()
    for step in state.steps[state.borrowed :] if event.cause == "fork" else ():
        step.borrowed = step.outcome is not None
        state.borrowed += step.borrowed and step.number == state.borrowed + 1
    for run in state.runs.values():
        run.borrowed |= event.cause == "fork"
        run.owner = None
    for run in state.unfinished.values():
        run.agent, run.pinned = event.agent or run.agent, event.fingerprint or run.pinned
        run.spent, run.deaths, run.deaths_in, run.corrections = Tally(), 0, {}, 0
        run.steers, run.signals, run.granted, run.calls = {}, {}, NOTHING, 0
        run.blocked = run.owed = None
        if event.cause == "fork":  # it is meant to differ
            run.values = run.redone = None
