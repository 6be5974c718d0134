"""Builds the request of a model call, both to send it and to reconstruct it later."""

from .._core import compaction
from .._core import events as e
from .._core.data import digest
from .._core.harness_steps import PROVIDER
from .._core.settings import AgentSpec
from .._core.state import Attempt, SessionState, Step
from .._core.transcript import Transcript, digest_of
from .._features.hooks import rewrites
from .._integrations.models.interface import Count, Request
from .ledger import Ledger


def for_summary(
    state: SessionState, transcript: Transcript, step: Step, agent: AgentSpec
) -> Request:
    record = compaction.record_for(state, transcript, step)
    return Request(compaction.summariser(agent, step), record, "summary")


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


def rebuild(
    ledger: Ledger, state: SessionState, step: Step, made: Attempt
) -> tuple[Request, bool] | None:
    """An earlier attempt's request, and whether it matches the digest in the intent.

    Returns None if the attempt sent no request to a model.
    """
    if made.configured is None or not made.intent.messages:
        return None
    if made.configured.agent.model.provider == PROVIDER:
        return None  # a harness makes its own requests
    agent, count = made.configured.agent.served_by(made.intent.fallback), made.intent.messages
    transcript = ledger.transcript(state)
    if step.kind == "summary":
        request = for_summary(state, transcript, step, agent)
    else:
        context = state.step(made.intent.context) if made.intent.context else None
        messages = transcript.earlier_context(context, count)
        request = as_decided(Request(agent, messages), made.decision)
    history = digest_of(transcript.messages[:count])
    digests = [digest([known, history]) for known in request.agent.stored_fingerprints]
    return request, made.intent.digest in digests
