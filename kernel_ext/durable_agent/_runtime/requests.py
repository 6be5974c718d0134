"""The request of a model call. The same code makes it, and puts it together again later."""

from .._core import compaction
from .._core import events as e
from .._core.data import digest
from .._core.harness_steps import PROVIDER
from .._core.settings import AgentSpec
from .._core.state import Attempt, Line, Step
from .._core.transcript import Transcript, digest_of
from .._models.interface import Request
from . import rewrites
from .ledger import Ledger


def for_summary(line: Line, transcript: Transcript, step: Step, agent: AgentSpec) -> Request:
    record = compaction.record_for(line, transcript, step)
    return Request(compaction.summariser(agent, step), record, "summary")


def as_decided(request: Request, decision: e.HookDecided | None) -> Request:
    return rewrites.apply(request, decision.value) if decision and decision.rewritten else request


def rebuild(ledger: Ledger, line: Line, step: Step, made: Attempt) -> tuple[Request, bool] | None:
    """With whether it fits the hash in the intent. None if the attempt asked no model."""
    if made.configured is None or not made.intent.messages:
        return None
    if made.configured.agent.model.provider == PROVIDER:
        return None  # a harness makes its own requests
    agent, count = made.configured.agent.served_by(made.intent.fallback), made.intent.messages
    transcript = ledger.transcript(line)
    if step.kind == "summary":
        request = for_summary(line, transcript, step, agent)
    else:
        context = line.step(made.intent.context) if made.intent.context else None
        messages = transcript.earlier_context(context, count)
        request = as_decided(Request(agent, messages), made.decision)
    history = digest_of(transcript.messages[:count])
    return request, digest([request.agent.fingerprint, history]) == made.intent.digest
