"""The request of any attempt of a model call, put together again from the journal."""

from .._core import compaction
from .._core.data import digest
from .._core.state import Attempt, Line, Step
from .._core.transcript import digest_of
from .._models.interface import Request
from .ledger import Ledger


def rebuild(ledger: Ledger, line: Line, step: Step, made: Attempt) -> tuple[Request, bool] | None:
    """With whether it fits the hash in the intent. None if the attempt asked no model."""
    if made.configured is None or not made.intent.messages:
        return None
    agent, count = made.configured.agent, made.intent.messages
    transcript = ledger.transcript(line)
    if step.kind == "summary":
        agent = compaction.summariser(agent, step)
        request = Request(agent, compaction.record_for(line, transcript, step), "summary")
    else:
        context = line.step(made.intent.context) if made.intent.context else None
        request = Request(agent, transcript.earlier_context(context, count))
    history = digest_of(transcript.messages[:count])
    return request, digest([agent.fingerprint, history]) == made.intent.digest
