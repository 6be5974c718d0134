"""Builds the request of a model call, both to send it and to reconstruct it later."""

from ..._core import events as e
from ..._core.data import digest
from ..._core.decisions import request_mark
from ..._core.settings import AgentSpec
from ..._core.state import Attempt, SessionState, Step
from ..._core.transcript import Transcript, digest_of, transcript_of
from ..._integrations.models.interface import Count, Request
from ..hooks import rewrites
from . import compaction


def for_summary(
    state: SessionState, transcript: Transcript, step: Step, agent: AgentSpec
) -> Request:
    record = compaction.record_for(state, transcript, step)
    return Request(compaction.summariser(agent, step), record, "summary")


def for_step(state: SessionState, step: Step, agent: AgentSpec) -> Request:
    """The request for the step's next attempt."""
    transcript = transcript_of(state)
    if step.kind == "summary":
        return for_summary(state, transcript, step, agent)
    previous = last_count(state, agent, transcript)
    request = Request(agent, transcript.context(state.context), previous=previous)
    decision = step.decided("before_model")
    is_current = decision and decision.about == request_mark(state, len(transcript.messages))
    return as_decided(request, decision) if is_current else request


def last_count(state: SessionState, agent: AgentSpec, transcript: Transcript) -> Count | None:
    """The size of the previous request, if the next one only adds messages to it."""
    start = transcript.start_of(state.context)
    for index in range(len(transcript.messages) - 1, start - 1, -1):
        if (message := transcript.messages[index]).role != "assistant":
            continue
        step = state.step(message.step)
        made = step.attempts[-1] if step.attempts else None
        usage = step.outcome and step.outcome.usage
        if not (made and made.configured and usage) or made.intent.context != state.context_number:
            return None
        was_rewritten = made.decision and made.decision.rewritten
        if was_rewritten or made.configured.agent.served_by(made.intent.fallback) != agent:
            return None
        return Count(usage.input_tokens, added=len(transcript.messages) - index)
    return None


def as_decided(request: Request, decision: e.HookDecided | None) -> Request:
    return rewrites.apply(request, decision.value) if decision and decision.rewritten else request


def rebuild(state: SessionState, step: Step, made: Attempt) -> tuple[Request, bool] | None:
    """An earlier attempt's request, and whether it matches the digest in the intent.

    Returns None if the attempt sent no request to a model.
    """
    if made.configured is None or not made.intent.messages:
        return None
    if made.configured.agent.has_harness:
        return None  # a harness makes its own requests
    agent, count = made.configured.agent.served_by(made.intent.fallback), made.intent.messages
    transcript = transcript_of(state)
    if step.kind == "summary":
        request = for_summary(state, transcript, step, agent)
    else:
        context = state.step(made.intent.context) if made.intent.context else None
        messages = transcript.earlier_context(context, count)
        request = as_decided(Request(agent, messages), made.decision)
    history = digest_of(transcript.messages[:count])
    digests = [digest([known, history]) for known in request.agent.stored_fingerprints]
    return request, made.intent.digest in digests
