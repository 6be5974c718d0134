"""What the person was shown, for a tool that must hold to it."""

from ..._core.data import Json
from ..._runtime.calls import current_attempt


def shown_at_gate() -> dict[str, Json] | None:
    """The stored preview of the call in progress, which an earlier process may have made."""
    attempt = current_attempt.get()
    if attempt is None or attempt.engine is None:
        return None
    engine = attempt.engine
    gate = engine.loop.read(lambda: engine.ledger.state_of(attempt.session).step(attempt.step).gate)
    return gate.preview if gate else None
