"""Gives a tool the preview that its gate showed, so that it can do only what was approved."""

from ..._core.data import Json
from ..._runtime.calls import current_attempt


def shown_at_gate() -> dict[str, Json] | None:
    """Return the stored preview of the current call. An earlier process may have made it."""
    attempt = current_attempt.get()
    if attempt is None or attempt.engine is None:
        return None
    engine = attempt.engine
    gate = engine.loop.read(lambda: engine.ledger.state_of(attempt.session).step(attempt.step).gate)
    return gate.preview if gate else None
