"""Sends spans to OpenTelemetry. No other module imports OpenTelemetry at run time."""

import copy
import logging
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from opentelemetry import context, trace

from ... import _threads
from ..._core import events as e
from ..._core.state import Run, SessionState
from ..._runtime.calls import RunningAttempt
from ..._runtime.event_cache import EventCache
from .places import RunPlace
from .spans import Span, ended_by, name_of

FLUSH_TIMEOUT = 1.0

_Traced = e.StepStarted | e.StepEnded | e.AttemptFailed | e.GateApproved | e.RunEnded


@dataclass(frozen=True)
class _Ids:
    """An SDK id generator for one span, since the API has no way to choose its ids."""

    trace_id: int
    span_id: int

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False


class _Trace(NamedTuple):
    id: int
    root: str
    """The name of the trace's root span."""


class Emitter:
    """Builds spans from committed events, and sends them on a separate thread.

    The thread is needed because samplers, processors and exporters are the user's code.
    """

    def __init__(self, provider: trace.TracerProvider | None, content: bool) -> None:
        self._provider, self._content = provider, content
        self._tracers: dict[int, tuple[object, Any]] = {}
        self._starting: dict[tuple[str, int], tuple[_Trace, int]] = {}
        """The trace and span id of each call between its intent and its start, by session and step.
        """
        self._backlog: deque[tuple[_Trace, Span]] = deque()
        self._changed = threading.Condition()
        self._busy_since: float | None = None
        """When sending the current span began. None if no span is being sent."""

    @property
    def _tracer(self) -> Any:
        """The tracer of the current provider. The global one may be set after `instrument()`."""
        provider = self._provider or trace.get_tracer_provider()
        if id(provider) not in self._tracers:
            self._tracers[id(provider)] = provider, provider.get_tracer("durable_agent")
        return self._tracers[id(provider)][1]

    def observe(self, cache: EventCache, records: list[e.Record]) -> None:
        for record in records:
            if not isinstance(event := record.event, _Traced):
                continue
            state = cache.state_of(record.stream)
            if (run := _run_of(state, event)) is None:
                continue
            place = RunPlace(cache, state, run)
            run_trace = _Trace(place.trace_id, name_of(place.root))
            if isinstance(event, e.StepStarted):
                step = state.step(event.step)
                if step.status == "running" and not event.child:
                    own = place.attempt_id(step, step.attempts[-1])
                    self._starting[state.id, step.number] = run_trace, own
            for span in ended_by(place, record, with_content=self._content):
                with self._changed:
                    self._backlog.append((run_trace, span))
                    if self._busy_since is None:
                        self._busy_since = time.monotonic()
                        _threads.spawn(self._send_backlog)

    def _send_backlog(self) -> None:
        while True:
            with self._changed:
                self._busy_since = time.monotonic() if self._backlog else None
                if not self._backlog:
                    self._changed.notify_all()
                    return
                waiting = self._backlog.popleft()
            try:
                self._emit(*waiting)
            except BaseException:
                logging.getLogger("durable_agent").exception("A span could not be handed over")

    def catch_up(self) -> None:
        """Wait briefly for queued spans, so that a run's spans have been sent when it returns."""
        with self._changed:
            if (since := self._busy_since) is not None:
                left = since + FLUSH_TIMEOUT - time.monotonic()
                self._changed.wait_for(lambda: self._busy_since is None, left)

    def enter(self, attempt: RunningAttempt) -> None:
        """Make the attempt's span the parent of any spans that the call creates.

        The context is never detached, because it ends with the call.
        """
        if own := self._starting.pop((attempt.session, attempt.step), None):
            context.attach(trace.set_span_in_context(self._placeholder(*own)))

    def _placeholder(self, run_trace: _Trace, span_id: int) -> trace.Span:
        """A placeholder for a parent span that has not ended. It is sampled if the root will be."""
        sampler, trace_id = getattr(self._tracer, "sampler", None), run_trace.id
        sampling = sampler and sampler.should_sample(context.Context(), trace_id, run_trace.root)
        is_sampled = sampling.decision.is_sampled() if sampling else True
        flags = trace.TraceFlags(int(is_sampled))
        return trace.NonRecordingSpan(trace.SpanContext(trace_id, span_id, False, flags))

    def _emit(self, run_trace: _Trace, span: Span) -> None:
        tracer, parent = self._tracer, span.parent
        if hasattr(tracer, "id_generator"):
            tracer = copy.copy(tracer)
            tracer.id_generator = _Ids(run_trace.id, span.id)
        else:  # not the SDK's tracer, so only a parent can set the span's trace id
            parent = parent or span.id
        parent_context = context.Context()
        if parent:
            parent_context = trace.set_span_in_context(
                self._placeholder(run_trace, parent), parent_context
            )
        made = tracer.start_span(
            span.name,
            context=parent_context,
            kind=trace.SpanKind.CLIENT if span.is_client else trace.SpanKind.INTERNAL,
            attributes={key: value for key, value in span.attributes.items() if value is not None},
            start_time=_nanoseconds(span.start),
        )
        for at in span.recoveries:
            made.add_event("durable_agent.recovered", timestamp=_nanoseconds(at))
        if span.error:
            made.set_status(trace.Status(trace.StatusCode.ERROR, span.error_text))
        made.end(_nanoseconds(max(span.end, span.start)))


def _run_of(state: SessionState, event: _Traced) -> Run | None:
    if isinstance(event, e.RunEnded):
        return state.runs.get(event.run)
    step = state.step(event.step)
    if step.run or step.kind != "summary":
        return state.run_of(step)
    # A summary that was requested between runs gets its own trace.
    return Run(step.id, step.id, state.latest.agent if state.latest else "", "", 0)


def _nanoseconds(at: float) -> int:
    return round(at * 1e6) * 1000
