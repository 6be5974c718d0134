"""The events of hooks and of model failover. `events` exports them."""

from typing import Literal

from .data import Json
from .event import Event, event

Point = Literal[
    "session_start",
    "run_start",
    "before_model",
    "after_model",
    "before_tool",
    "gate_open",
    "after_tool",
    "run_end",
    "session_end",
]


@event
class HookDecided(Event):
    """The combined decision of all the hooks at one hook point."""

    TYPE = "hook.decided"
    VALUE = "value"
    point: Point
    run: str
    step: int | None = None
    about: str = ""
    """Distinguishes several decisions at the same hook point for the same step or run."""
    blocked: str | None = None
    rewritten: bool = False
    value: Json = None


@event
class ModelSwitched(Event):
    TYPE = "model.switched"
    step: int
    to: int
    """The index of the new model among the agent's models."""
    name: str
    among: str
    """A digest of the agent's models. The switch does not apply to a different list of models."""
    reason: str
    until: float
