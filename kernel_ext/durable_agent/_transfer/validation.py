"""Checks that the events in a file are consistent, because a journal cannot remove a bad event."""

import bisect
import graphlib
import itertools
from collections.abc import Mapping
from typing import NamedTuple

from .._core import events as e
from .._core import journal_events, move_events, sharing_events
from .._core.audit import audit
from .._core.documents import DocumentLog, document_stream
from .._core.fold import apply
from .._core.messages import Reply
from .._core.snapshot_events import PACK_STREAM
from .._core.state import SessionState
from .._core.step_kinds import MESSAGE_KINDS
from .._core.transcript import Transcript
from .._features.built_in import PROJECTIONS
from .._sandbox.packs import incomplete
from .._tools.values import explain
from .bundle import Bundle

_OF_THE_JOURNAL = {module.__name__ for module in (journal_events, move_events, sharing_events)}


class Fault(NamedTuple):
    record: e.Record
    what: str


def out_of_place(record: e.Record, before: Mapping[str, list[e.Record]]) -> str | None:
    """Say why a record cannot follow the records before it, or return None if it can."""
    stream, event = record.stream, record.event
    if stream == e.JOURNAL_STREAM:
        fits = isinstance(event, e.EffectBegun)
    elif stream.startswith(document_stream("")):
        fits = isinstance(event, e.DocumentChanged) and stream == document_stream(event.name)
    elif stream.startswith(PACK_STREAM) or isinstance(event, e.ChunksListed | e.ChunksStored):
        fits = stream.startswith(PACK_STREAM)
    elif stream not in before and not isinstance(event, e.SessionCreated):
        return f"the session {stream} has no session.created before this"
    else:
        fits = type(event).__module__ not in _OF_THE_JOURNAL
        fits &= not (isinstance(event, e.SessionCreated) and stream in before)
    if not fits:
        return f"{event.TYPE} does not belong at this place in the stream {stream}"
    last = before[stream][-1].seq if stream in before else 0
    if isinstance(event, e.SessionCreated) and event.parent is not None:
        if event.parent not in before or not isinstance(
            before[event.parent][0].event, e.SessionCreated
        ):
            return f"the session's parent, {event.parent}, does not come before it"
        last = event.upto
    if record.seq != last + 1:
        return f"event {last + 1} should come next, not {record.seq}. A line is lost or repeated"
    return None


def first_fault(bundle: Bundle) -> Fault | None:
    """Fold all events as a journal would, and return the first problem."""
    states: dict[str, SessionState] = {}
    for stream, records in bundle.streams.items():
        state, shared = SessionState(), DocumentLog()
        if stream in bundle.sessions:
            states[stream], records = state, bundle.history(stream)
        elif bundle.created(stream):
            continue
        transcript = Transcript()
        for record in records:
            try:
                if stream in states:
                    _check_and_apply(state, record)
                    transcript.catch_up(state.steps).context(state.context)
                elif isinstance(record.event, e.DocumentChanged):
                    shared.apply(record.seq, record.event)
            except Exception as error:
                what = f"this {record.event.TYPE} does not fit the events before it"
                return Fault(record, f"{what} ({explain(error)})")
        if stream in states and (fault := _broken_guarantee(records)):
            return fault
    if lacking := incomplete(itertools.chain(*bundle.streams.values()), bundle.chunks):
        return Fault(lacking[0], "a part of this snapshot is missing from the file, or damaged")
    return _ownership_cycle(bundle, states)


def _check_and_apply(state: SessionState, record: e.Record) -> None:
    event = record.event
    if isinstance(event, e.StepPlanned):
        if any(n is not None and not 0 < n < event.step for n in (event.again, event.parent)):
            raise ValueError("it names a step that is not an earlier one")
    elif not 0 < (number := getattr(event, "step", None) or 1) <= max(len(state.steps), 1):
        raise ValueError(f"there is no step {number}")
    apply(state, record, PROJECTIONS)
    if isinstance(event, e.StepEnded) and event.status == "done":
        kind = state.step(event.step).kind
        if kind == "model" and not {"text", "calls"} <= Reply(**event.output).model_fields_set:
            raise ValueError("a reply has `text` and `calls`")
        if kind in MESSAGE_KINDS and not isinstance(event.output, str):
            raise ValueError(f"a {kind} is text")


def _broken_guarantee(records: list[e.Record]) -> Fault | None:
    if not (problems := audit(records)):
        return None
    places = range(len(records))
    index = bisect.bisect_left(places, True, key=lambda n: problems[0] in audit(records[: n + 1]))
    return Fault(records[index], problems[0])


def _ownership_cycle(bundle: Bundle, states: Mapping[str, SessionState]) -> Fault | None:
    """Find a cycle among runs and their children, which the runtime would follow forever."""
    waits = graphlib.TopologicalSorter[tuple[str, str | None]]()
    for session, state in states.items():
        for step in state.steps:
            waits.add((session, step.run), *step.children)
        for run in state.runs.values():
            home = states.get(run.owner[0]) if run.owner else None
            if run.owner and home and 0 < run.owner[1] <= len(home.steps):
                waits.add((home.id, home.step(run.owner[1]).run), (session, run.id))
    try:
        waits.prepare()
    except graphlib.CycleError as error:
        return Fault(
            bundle.streams[error.args[1][0][0]][0], "a run of this session is its own child"
        )
    return None
