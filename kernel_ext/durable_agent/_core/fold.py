"""state = fold(events). A live session and a recovered one both come through here."""

from collections.abc import Iterable

from . import events as e
from .documents import DocumentLog
from .state import Attempt, Break, Line, Run, Step, Tally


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
            step = _worked_on(line, event.step, record)
            step.name = event.name
            run = line.run_of(step)
            step.attempts.append(Attempt(event, record.at, run.configured if run else None))
        case e.StepEnded():
            _end_step(line, event, record)
        case e.AttemptFailed():
            step = line.step(event.step)
            step.attempts[-1].failure, step.attempts[-1].ended_at = event, record.at
            step.failures += not event.cut_off
            _count(line, step, event.usage)
        case e.StepPrinted():
            line.step(event.step).printed += (event.text,)
        case e.StepOutlived():
            line.step(event.step).late_result = event.result
        case e.GateOpened():
            step = _worked_on(line, event.step, record)
            step.gate, step.approved, step.edited = event, False, None
            step.opened_at = step.opened_at or record.at
        case e.GateApproved():
            step = line.step(event.step)
            step.approved, step.approved_at, step.edited = True, record.at, event.arguments
        case e.DocumentChanged():
            line.documents.setdefault(event.name, DocumentLog()).apply(record.seq, event)
            if event.step is not None:
                line.step(event.step).changes += (event,)
        case e.RunRequested():
            run = Run(event.run, event.request, event.agent, event.prompt, record.epoch)
            line.runs[run.id] = line.unfinished[run.id] = run
        case e.RunConfigured():
            line.runs[event.run].configured = event
        case e.RunPaused():
            run = line.runs[event.run]
            run.paused, run.ended = event, None
        case e.RunResumed():
            _resume(line.runs[event.run], event, record)
        case e.RunRecovered():
            _recover(line, Break(event, before, record.at), record.epoch)
        case e.RunEnded():
            _end_run(line, event, record)
        case e.SessionCreated():
            line.id = record.stream
            if event.parent is not None:
                _part_from_parent(line, event)


def _plan_step(line: Line, event: e.StepPlanned, record: e.Record) -> None:
    number = event.step
    step = Step(
        _step_id(line, number),
        number,
        event.key,
        event.kind,
        event.name,
        event.input,
        event.run,
        event.parent,
        event.problem,
        record.seq,
    )
    line.steps.append(step)
    if run := line.run_of(step):
        run.steps.append(step)
        run.open[step.number] = step
        run.epoch = record.epoch
        if step.kind == "model":
            run.turns += 1
            run.corrections += step.proposed is not None


def _step_id(line: Line, number: int) -> str:
    return f"{line.id}.{number}"


def _worked_on(line: Line, number: int, record: e.Record) -> Step:
    step = line.step(number)
    if run := line.run_of(step):
        run.epoch = record.epoch
    return step


def _end_step(line: Line, event: e.StepEnded, record: e.Record) -> None:
    step = line.step(event.step)
    was_running = step.status == "running"
    finished = was_running and event.status in ("done", "failed")
    if was_running:
        step.attempts[-1].ended_at = record.at
    step.outcome, step.ended_seq, step.ended_at = event, record.seq, record.at
    _count(line, step, event.usage)
    if event.replaced:
        step.id, step.inherited, step.usage = _step_id(line, step.number), False, None
    if run := line.run_of(step):
        run.open.pop(step.number, None)
        if step.kind == "prompt":
            run.prompt = event.output
        if event.status == "interrupted":
            run.interrupted.append(step)
        if finished:
            run.deaths = 0
            run.deaths_in.pop(step.name, None)


def _count(line: Line, step: Step, usage: e.Usage | None) -> None:
    if usage is None:
        return
    step.usage = usage if step.usage is None else step.usage + usage
    line.spent.add(usage)
    if run := line.run_of(step):
        run.spent.add(usage)


def _resume(run: Run, event: e.RunResumed, record: e.Record) -> None:
    if run.paused and run.paused.cause == "crashes":
        run.deaths, run.deaths_in = 0, {}
    if event.extra_turns:
        run.turns_granted = run.turns
    if run.ended:
        run.corrections = 0
    for step in run.open.values():
        step.failures = 0
    run.paused, run.ended, run.epoch = None, None, record.epoch


def _recover(line: Line, outage: Break, epoch: int) -> None:
    event = outage.recovery
    run = line.runs[event.run]
    run.epoch = epoch
    run.steps[-1].breaks += (outage,)
    # Restarting a kernel while its run waits for a person is no crash loop.
    if event.steps or (event.died and run.status == "running"):
        run.deaths += 1
    for tool in {step.name for step in map(line.step, event.steps) if step.kind == "tool"}:
        run.deaths_in[tool] = run.deaths_in.get(tool, 0) + 1


def _end_run(line: Line, event: e.RunEnded, record: e.Record) -> None:
    run = line.runs[event.run]
    run.paused, run.ended, run.ended_seq = None, event, record.seq
    if event.resumable:
        run.failed_seq = record.seq
    else:
        line.unfinished.pop(run.id, None)


def _part_from_parent(line: Line, event: e.SessionCreated) -> None:
    """Keep what had ended. Plan open calls afresh; drop approvals, queued prompts and usage."""
    line.runs = {run.id: run for run in line.runs.values() if run.steps}
    line.unfinished = {run.id: run for run in line.runs.values() if not run.over}
    line.spent = Tally()
    for step in line.steps:
        step.inherited = step.outcome is not None
        if not step.inherited:
            step.id = _step_id(line, step.number)
            step.gate, step.approved, step.edited, step.usage = None, False, None, None
            step.attempts, step.failures, step.printed, step.breaks = [], 0, (), ()
            step.opened_at = step.approved_at = None
    for run in line.runs.values():
        run.borrowed |= event.cause == "fork"
    for run in line.unfinished.values():
        run.agent, run.pinned = event.agent or run.agent, event.fingerprint or run.pinned
        run.spent, run.deaths, run.deaths_in, run.corrections = Tally(), 0, {}, 0
