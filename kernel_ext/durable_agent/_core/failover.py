"""Which of an agent's models takes a call."""

from collections.abc import Callable

from . import events as e
from .data import digest, shorten
from .retries import MODEL_RETRIES, Failure, attempt_failed, delay
from .settings import AgentSpec
from .state import SessionState, Step

REST = 60.0
"""Seconds before the first model is tried again."""
SLOWNESS = 10
"""One that fails slowly rests this many times as long as that took."""
LONGEST_RATE_LIMIT_WAIT = 10.0
"""A rate limit that asks for a longer wait than this is not sat out."""


def _among(agent: AgentSpec) -> str:
    return digest([[model.name, model.address] for model in agent.models])[:8]


def choose(state: SessionState, step: Step, agent: AgentSpec, now: float) -> int:
    switch = state.switch
    if not (agent.fallbacks and switch) or switch.among != _among(agent):
        return 0
    return switch.to if now < switch.until or switch.step == step.number else 0


def after_failure(
    step: Step,
    failure: Failure,
    *,
    answered: Callable[[str | None], bool],
    now: float,
    jitter: float,
) -> list[e.Event] | Failure:
    """Events that move the call on, or else the failure, to be dealt with as by one model."""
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

    passing = (
        failure.trouble in ("overloaded", "broken")
        and (failure.retry_after or 0) <= LONGEST_RATE_LIMIT_WAIT
    )
    if passing and len(troubles[current]) == 1:
        return [attempt_failed(step, failure, now + delay(step, failure, jitter))]

    def is_hopeful(index: int) -> bool:
        retries = {str(kind): most for kind, most in MODEL_RETRIES.items()}[troubles[index][-1][0]]
        return len(troubles[index]) <= retries[answered(models[index].address)]

    order = [(current + n) % len(models) for n in range(1, len(models) + 1)]
    untried = [index for index in order if index not in troubles]
    to = next(iter(untried), None)
    to = next(filter(is_hopeful, order), None) if to is None else to
    if to is None:
        errors = "\n".join(f"{models[i].name}: {troubles[i][-1][1]}" for i in sorted(troubles))
        return Failure(f"Every model has failed.\n{errors}", trouble="gone", usage=failure.usage)
    # Another provider need not keep this one's Retry-After.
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
                among=_among(agent),
                reason=reason,
                until=now + rest,
            )
        )
    return events
