"""state = fold(events). A live session and a recovered one both come through here."""

from collections.abc import Iterable

from . import events as e
from . import hooks
from .documents import DocumentLog
from .harness_steps import call_key
from .mirrors import Mirror
from .state import Attempt, Break, Flow, Line, Run, Step
from .step_kinds import CODE_KINDS, MODEL_KINDS, WAIT_KINDS
from .usage import NOTHING, Tally, Usage


def fold(records: Iterable[e.Record]) -> Line:
    line = Line()
    for record in records:
        apply(line, record)
    return line


def apply(line: Line, record: e.Record) -> None:
    """Take in one event, at a cost that does not grow with the session."""
    before, line.seq, line.at = line.at, record.seq, record.at
    match event := record.event:
        case e.StepPlanned():
            _plan_step(line, event, record)
        case e.StepStarted():
            _start_step(line, event, record)
        case e.StepEnded():
            _end_step(line, event, record)
        case e.AttemptFailed():
            step = line.step(event.step)
            step.attempts[-1].failure, step.attempts[-1].ended_at = event, record.at
            step.failures += not event.cut_off
            _note_inputs(line, step)
            _count(line, step, event.usage)
            if event.trouble == "overflow":
                _note_overflow(line, step.attempts[-1].intent)
        case e.ReplyStreamed():
            line.step(event.step).attempts[-1].partial += event.text
        case e.StepShown():
            line.step(event.step).shown = event
        case e.StepNoted():
            line.step(event.step).notes += (event.text,)
            line.volatile = {n: text for n, text in line.volatile.items() if n not in event.epochs}
        case e.StepPrinted():
            line.step(event.step).printed += (event.text,)
        case e.StepOutlived():
            line.step(event.step).late_result = event.result
        case e.GateOpened():
            step = _worked_on(line, event.step, record)
            step.gate, step.approved, step.allowed, step.edited = event, False, False, None
            step.opened_at = step.opened_at or record.at
        case e.GateApproved():
            step = line.step(event.step)
            step.approved, step.approved_at, step.edited = True, record.at, event.arguments
            step.allowed, step.approved_by = event.standing, event.by
            step.carried = event.carried
            if event.carried and (owed := line.runs[step.run or ""].owed):
                owed.pop(call_key(step), None)
        case e.HistoryMirrored():
            line.mirrors.setdefault(event.harness, Mirror()).apply(record.seq, event)
        case e.ToolAllowed():
            line.allowed.pop(event.tool, None)
            line.allowed |= {event.tool: record.epoch} if event.allowed else {}
        case e.RequestMade():
            line.asked[event.request] = event
        case e.RunSteered():
            line.runs[event.run].steers[event.id] = event
        case e.SteerWithdrawn():
            line.runs[event.run].steers.pop(event.id, None)
        case e.RunAttached():
            line.runs[event.run].attached = event.items
        case e.DocumentChanged():
            line.documents.setdefault(event.name, DocumentLog()).apply(record.seq, event)
            if event.step is not None:
                line.step(event.step).changes += (event,)
        case e.RunRequested():
            run = Run(event.run, event.request, event.agent, event.prompt, record.epoch)
            run.flow = Flow() if event.workflow else None
            run.owner = event.owner
            run.made_by = _step_id(*event.owner) if event.owner else None
            line.runs[run.id] = line.unfinished[run.id] = run
        case e.CallInputsRead():
            _take_call_inputs(line, event)
        case e.RunInputsRead():
            run = line.runs[event.run]
            run.values, run.values_epoch = event.hashes or None, record.epoch
        case e.InputsChanged():
            _take_changes(line, event)
        case e.RunRedone():
            line.runs[event.run].redone = event
            line.runs[event.run].epoch = record.epoch
        case e.HookDecided():
            _take_decision(line, event, record)
        case e.ModelSwitched():
            line.switch = event
            line.step(event.step).switches += (event,)
        case e.StepCalled():
            line.step(event.step).called += ((event.child, event.child_run),)
        case e.SignalSent():
            line.runs[event.run].signals[event.id] = (event, record.at)
        case e.SignalTaken():
            run = line.runs[event.run]
            run.signals.pop(event.id, None)
            run.refused = (*run.refused[-2:], event.refused) if event.refused else ()
        case e.RollbackBegun():
            run = line.unfinished[event.run] = line.runs[event.run]
            run.rollback, run.rollback_seq, run.owner = event, record.seq, event.owner or run.owner
            run.paused, run.ended, run.epoch = None, None, record.epoch
        case e.RunConfigured():
            line.runs[event.run].configured = event
        case e.RunPaused():
            run = line.runs[event.run]
            run.paused, run.ended = event, None
            run.owed = run.owed if event.rule.keeps_unused_approvals else None
        case e.RunResumed():
            _resume(line, event, record)
        case e.RunRecovered():
            _recover(line, event, before, record)
        case e.RunEnded():
            _end_run(line, event, record)
        case e.SessionCreated():
            line.id = record.stream
            if event.parent is not None:
                _part_from_parent(line, event)


def _plan_step(line: Line, event: e.StepPlanned, record: e.Record) -> None:
    number = event.step
    step = Step(
        _step_id(line.id, number),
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
    line.steps.append(step)
    if step.again:
        (old := line.step(step.again)).successor = number
        if old.attempts and (decision := old.decided("before_tool")):
            step.decisions, step.rewritten = {"before_tool": decision}, old.rewritten
    run = line.run_of(step)
    if run:
        run.steps.append(step)
    if step.kind == "summary":
        line.summary = step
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
        flow.doubts.pop(step.again, None)
        flow.retry = None if flow.retry == step.again else flow.retry


def _start_step(line: Line, event: e.StepStarted, record: e.Record) -> None:
    step = _worked_on(line, event.step, record)
    run = line.run_of(step) or line.latest
    configured = run.configured if run else None
    step.name = event.name
    decision = step.decided("before_model")
    if decision and decision.about != hooks.request_mark(line, event.messages or 0):
        decision = None
    step.attempts.append(Attempt(event, record.at, configured, record.seq, decision))
    tool = configured.agent.tools.get(step.name) if configured and step.kind == "tool" else None
    if event.reused:
        line.reused.add(event.reused)
    elif tool and tool.lost_on_restart:
        line.volatile[record.epoch] = tool.lost_on_restart


def _take_call_inputs(line: Line, event: e.CallInputsRead) -> None:
    step = line.step(event.step)
    if run := line.run_of(step):
        run.last_read[step.name] = event
        if run.values and (known := run.values.get(step.name)) and not step.reused:
            now = {name: event.hashes.get(name, digest) for name, digest in known.items()}
            run.values = run.values | {step.name: now}


def _note_inputs(line: Line, step: Step) -> None:
    """A call that was cut off has no record, and is taken to have read what its run had."""
    if step.kind in CODE_KINDS and (run := line.run_of(step)):
        step.inputs = run.last_read.get(step.name)
        if step.inputs is None and (hashes := (run.values or {}).get(step.name)):
            step.inputs = e.CallInputsRead(step=step.number, hashes=hashes)


def _take_changes(line: Line, event: e.InputsChanged) -> None:
    run = line.runs[event.run]
    if event.step is None:
        run.own_changes += event.changes
    else:
        line.step(event.step).own_changes += tuple(event.changes)
    for change in event.changes:
        for tool, hashes in list((run.values or {}).items()):
            if hashes.get(change.name) == change.before:
                run.values = (run.values or {}) | {tool: hashes | {change.name: change.after}}


def _step_id(session: str, number: int) -> str:
    return f"{session}.{number}"


def _worked_on(line: Line, number: int, record: e.Record) -> Step:
    step = line.step(number)
    if step.kind != "summary" and (run := line.run_of(step)):
        run.epoch = record.epoch
    return step


def _end_step(line: Line, event: e.StepEnded, record: e.Record) -> None:
    step = line.step(event.step)
    was_running = step.status == "running"
    finished = was_running and event.status in ("done", "failed") and not step.reused
    if was_running:
        _note_inputs(line, step)
        step.attempts[-1].ended_at = record.at
    step.outcome, step.ended_seq, step.ended_at = event, record.seq, record.at
    if event.replaced:
        step.id, step.inherited, step.usage = _step_id(line.id, step.number), False, None
        line.inherited = min(line.inherited, step.number - 1)
        step.shown = step.shown if step.kind == "prompt" else None
        step.inputs, step.own_changes = None, ()
    elif step.kind in MODEL_KINDS and event.status == "done":
        _count_reply(line, step, event.usage)
    else:
        _count(line, step, event.usage or event.delegated)
    if step.kind in ("summary", "reset"):
        _shift_context(line, step)
    if run := line.run_of(step):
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


def _take_decision(line: Line, event: e.HookDecided, record: e.Record) -> None:
    hooks.take_in(line, event)
    if event.step and event.point in ("after_model", "after_tool"):
        step, flow = line.step(event.step), line.runs[event.run].flow
        step.ended_seq = record.seq
        if flow and step.key in flow.steps:
            _end_in_flow(flow, step)


def _end_in_flow(flow: Flow, step: Step) -> None:
    if step.status == "interrupted" and step.kind == "task":
        flow.doubts[step.number] = step
    else:
        flow.doubts.pop(step.number, None)
        flow.ended.append(step)


def _shift_context(line: Line, step: Step) -> None:
    if step is line.summary:
        line.summary = None
    if step.status == "done":
        line.context, line.failed_summary = step, None
        line.mirrors = {} if step.kind == "reset" else line.mirrors
    elif step.status == "failed" and not (step.failure and step.failure.trouble == "overflow"):
        line.failed_summary = step


def _note_overflow(line: Line, intent: e.StepStarted) -> None:
    known = line.overflow
    if known is None or known.name != intent.name or (intent.size or 0) < (known.size or 0):
        line.overflow = intent


def _count_reply(line: Line, step: Step, usage: Usage | None) -> None:
    size = step.attempts[-1].intent.size or 0
    if line.overflow and size >= (line.overflow.size or 0):
        line.overflow = None  # the window has grown
    if usage is None:
        _spend(line, step, Usage())  # at a price that nobody knows
        return
    _count(line, step, usage)
    if size and usage.input_tokens and step.kind == "model":
        line.characters_a_token = min(max(size / usage.input_tokens, 0.3), 5)


def _count(line: Line, step: Step, usage: Usage | None) -> None:
    if usage is not None:
        step.usage = usage if step.usage is None else step.usage + usage
        _spend(line, step, usage)


def _spend(line: Line, step: Step, usage: Usage) -> None:
    line.spent.add(usage)
    if run := line.run_of(step):
        run.spent.add(usage)


def _resume(line: Line, event: e.RunResumed, record: e.Record) -> None:
    run = line.runs[event.run]
    run.granted = event.granted or run.granted
    if run.paused and run.paused.cause == "crashes":
        run.deaths, run.deaths_in = 0, {}
    if event.extra_turns:
        run.turns_granted = run.turns
    if run.ended:
        run.corrections, line.failed_summary, line.overflow, line.switch = 0, None, None, None
    if line.only and line.step(line.only).outcome and run.paused:
        line.only = None
    for step in run.open.values():
        step.failures = 0
    run.paused, run.ended, run.epoch = None, None, record.epoch


def _recover(line: Line, event: e.RunRecovered, since: float, record: e.Record) -> None:
    run = line.runs[event.run]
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
    for tool in {step.name for step in map(line.step, event.steps) if step.kind in CODE_KINDS}:
        run.deaths_in[tool] = run.deaths_in.get(tool, 0) + 1


def _end_run(line: Line, event: e.RunEnded, record: e.Record) -> None:
    run = line.runs[event.run]
    run.paused, run.ended, run.ended_seq, run.ended_at = None, event, record.seq, record.at
    if event.resumable:
        run.failed_seq = record.seq
        if run.flow:
            run.flow.retry = event.retry
    else:
        line.unfinished.pop(run.id, None)
        run.steers.clear()
        run.signals.clear()
        line.only = None
        for step in list(run.unreviewed.values()):
            hooks.release(run, step, None)


def _part_from_parent(line: Line, event: e.SessionCreated) -> None:
    """Keep what had ended. Plan open calls afresh; drop approvals, queued prompts and usage."""
    line.runs = {run.id: run for run in line.runs.values() if run.steps}
    line.unfinished = {run.id: run for run in line.runs.values() if not run.over}
    line.spent, line.allowed = Tally(), {}
    line.only = event.at_step if event.again else None
    line.welcomed &= event.cause == "edit"
    line.asked = line.asked if event.cause == "edit" else {}
    for step in line.steps[line.inherited :]:
        step.inherited = step.outcome is not None
        line.inherited += step.inherited and step.number == line.inherited + 1
        if not step.inherited:
            step.id, step.switches = _step_id(line.id, step.number), ()
            if step.number == line.only:
                step.rewritten = step.input if step.input != step.proposed else None
            else:
                step.decisions, step.rewritten = None, None
            step.gate, step.approved, step.edited, step.usage = None, False, None, None
            step.attempts, step.failures, step.printed, step.breaks = [], 0, (), ()
            step.opened_at, step.approved_at, step.allowed, step.called = None, None, False, ()
            step.inputs, step.own_changes = None, ()
    for step in line.steps[line.borrowed :] if event.cause == "fork" else ():
        step.borrowed = step.outcome is not None
        line.borrowed += step.borrowed and step.number == line.borrowed + 1
    for run in line.runs.values():
        run.borrowed |= event.cause == "fork"
        run.owner = None
    for run in line.unfinished.values():
        run.agent, run.pinned = event.agent or run.agent, event.fingerprint or run.pinned
        run.spent, run.deaths, run.deaths_in, run.corrections = Tally(), 0, {}, 0
        run.steers, run.signals, run.granted, run.calls = {}, {}, NOTHING, 0
        run.blocked = run.owed = None
        if event.cause == "fork":  # it is meant to differ
            run.values = run.redone = None
