"""The events that say what calls and runs depended on. `events` exports them.

An input has a name, such as `value:sales`, and a hash that is keyed for its journal.
"""

from dataclasses import field, replace

from .event import Event, event
from .settings import Frozen
from .step_events import GateOpened

Hashes = dict[str, str]


class Change(Frozen):
    """A change that a call made to one of its own inputs."""

    name: str
    before: str
    after: str
    rebound: bool = False
    """Whether the variable was bound to another object, leaving the old object unchanged."""


@event
class CallInputsRead(Event):
    """The inputs that a call read. Omitted if the run's last call of that tool read the same."""

    TYPE = "step.inputs"
    VALUE = "hashes"
    step: int
    hashes: Hashes = field(default_factory=dict)
    untracked: list[str] = field(default_factory=list)
    """Live objects and credentials, whose contents are not compared."""
    effect: bool = False
    """Whether the call has a side effect, even if it is safe to repeat."""


@event
class RunInputsRead(Event):
    """The hashes of the values that a run continues with, by the tool that reads them."""

    TYPE = "run.inputs"
    VALUE = "hashes"
    run: str
    hashes: dict[str, Hashes] = field(default_factory=dict)


@event
class InputsChanged(Event):
    TYPE = "inputs.changed"
    VALUE = "changes"
    run: str
    step: int | None = None
    """None if a hook or the workflow's own code made the changes."""
    changes: list[Change] = field(default_factory=list)


@event
class InputsAccepted(Event):
    """The session's own results were written to its inputs, which leaves its runs up to date."""

    TYPE = "inputs.accepted"
    changes: list[Change] = field(default_factory=list)


@event
class RunRedone(Event):
    """The run reuses the results of earlier runs for as long as it makes the same calls."""

    TYPE = "run.redone"
    run: str
    request: str
    sources: list[tuple[str, str]]
    """The session and the id of each earlier run, with the best match first."""
    changed: list[str] = field(default_factory=list)
    """The changes that made the earlier answer out of date, described for a person."""
    from_step: int | None = None
    """Set if the run continues in a new branch, which inherits the steps before this one."""


def without_hashes(stored: Event) -> Event:
    """Remove the hashes of inputs from an event.

    They mean nothing in another journal, and could be used to check a guess at a value.
    """
    match stored:
        case CallInputsRead():
            return replace(stored, hashes={})
        case RunInputsRead():
            return replace(stored, hashes={})
        case InputsChanged() | InputsAccepted():
            return replace(stored, changes=[])
        case GateOpened() if stored.inputs:
            return replace(stored, inputs={})
    return stored
