"""Gives a tool the preview that its gate showed, so that it can do only what was approved."""

from ..._core.data import Json
from ..._features.calls.attempt import current_call


def shown_at_gate() -> dict[str, Json] | None:
    """Return the stored preview of the current call. An earlier process may have made it."""
    attempt = current_call()
    if attempt is None:
        return None
    engine = attempt.engine
    gate = engine.loop.read(lambda: engine.cache.state_of(attempt.session).step(attempt.step).gate)
    return gate.preview if gate else None
