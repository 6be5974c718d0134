"""The events of hooks and of failover. `events` exports them."""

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
    """What the hooks of one point made of it, together."""

    TYPE = "hook.decided"
    VALUE = "value"
    point: Point
    run: str
    step: int | None = None
    about: str = ""
    """Tells apart the questions that one point can ask of one step or run."""
    blocked: str | None = None
    rewritten: bool = False
    value: Json = None


@event
class ModelSwitched(Event):
    TYPE = "model.switched"
    step: int
    to: int
    """Its place among the agent's models."""
    name: str
    among: str
    """A digest of those, since the switch means nothing for others."""
    reason: str
    until: float
