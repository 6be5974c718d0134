"""What the person was shown, for a tool that must hold to it."""

from ..._core.data import Json
from ..._runtime.calls import current_flight


def shown_at_gate() -> dict[str, Json] | None:
    """The stored preview of the call in progress, which an earlier process may have made."""
    flight = current_flight.get()
    if flight is None or flight.engine is None:
        return None
    engine = flight.engine
    gate = engine.loop.read(lambda: engine.ledger.line(flight.session).step(flight.step).gate)
    return gate.preview if gate else None
