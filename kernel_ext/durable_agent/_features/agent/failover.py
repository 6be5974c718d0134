"""Chooses among an agent's main model and its fallbacks, and switches when a call fails."""

from collections.abc import Container

from ..._core import events as e
from ..._core.data import digest, shorten
from ..._core.retries import MODEL_RETRIES, Failure, attempt_failed, delay
from ..._core.settings import AgentSpec
from ..._core.state import SessionState, Step

REST = 60.0
"""Seconds before the first model is tried again."""
SLOWNESS = 10
"""After a slow failure, the wait is at least this many times as long as the failed attempt took."""
LONGEST_RATE_LIMIT_WAIT = 10.0
"""If a rate limit asks for a longer wait, in seconds, the call switches models at once."""


def _models_digest(agent: AgentSpec) -> str:
    return digest([[model.name, model.address] for model in agent.models])[:8]


def choose(state: SessionState, step: Step, agent: AgentSpec, now: float) -> int:
    """The index, in `agent.models`, of the model for the step's next attempt."""
    switch = state.switch
    if not (agent.fallbacks and switch) or switch.among != _models_digest(agent):
        return 0
    return switch.to if now < switch.until or switch.step == step.number else 0


def after_failure(
    step: Step,
    failure: Failure,
    *,
    answered: Container[str | None],
    now: float,
    jitter: float,
) -> list[e.Event] | Failure:
    """The events that retry the call, on the same model or on another.

    If failover cannot help, returns a failure, to be handled as for an agent with one model.
    """
    last = step.attempts[-1]
    agent = last.configured.agent if last.configured else None
    if agent is None or not agent.fallbacks or failure.trouble in ("fatal", "overflow"):
        return failure
    current, models = last.intent.fallback, agent.models
    failed = [a for a in step.attempts if a.failure and not a.failure.cut_off]
    troubles: dict[int, list[tuple[str, str]]] = {}
    for attempt in failed[len(failed) - step.failures :]:
        if attempt.failure and attempt.configured == last.configured:
            past = (attempt.failure.trouble or "broken", attempt.failure.error)
            troubles.setdefault(attempt.intent.fallback, []).append(past)
    troubles.setdefault(current, []).append((failure.trouble, failure.error))

    is_transient = (
        failure.trouble in ("overloaded", "broken")
        and (failure.retry_after or 0) <= LONGEST_RATE_LIMIT_WAIT
    )
    if is_transient and len(troubles[current]) == 1:
        return [attempt_failed(step, failure, now + delay(step, failure, jitter))]

    def has_retries_left(index: int) -> bool:
        retries = {str(kind): most for kind, most in MODEL_RETRIES.items()}[troubles[index][-1][0]]
        if_never_answered, if_answered = retries
        most = if_answered if models[index].address in answered else if_never_answered
        return len(troubles[index]) <= most

    order = [(current + n) % len(models) for n in range(1, len(models) + 1)]
    untried = [index for index in order if index not in troubles]
    to = untried[0] if untried else next(filter(has_retries_left, order), None)
    if to is None:
        errors = "\n".join(f"{models[i].name}: {troubles[i][-1][1]}" for i in sorted(troubles))
        return Failure(f"Every model has failed.\n{errors}", trouble="gone", usage=failure.usage)
    # One provider's Retry-After does not apply to another.
    waited = failure if to == current else Failure("")
    events: list[e.Event] = [
        attempt_failed(step, failure, now + (0 if untried else delay(step, waited, jitter)))
    ]
    if to != current:
        rest = max(REST, failure.retry_after or 0, SLOWNESS * (now - last.started_at))
        reason = f"{models[current].name}: {shorten(failure.error.partition(chr(10))[0], 200)}"
        events.append(
            e.ModelSwitched(
                step=step.number,
                to=to,
                name=models[to].name,
                among=_models_digest(agent),
                reason=reason,
                until=now + rest,
            )
        )
    return events
