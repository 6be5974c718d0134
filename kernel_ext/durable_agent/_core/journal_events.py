"""The events of the journal's own stream, which belong to no session. `events` exports them."""

from .event import Event, event
from .settings import Frozen


class Origin(Frozen):
    """The cell that made a request. A hint, since editors change ids."""

    cell: str | None = None
    source: str | None = None
    """A digest of the cell's source."""
    ordinal: int = 0
    """How many `%%agent` prompts the cell had sent before this one."""
    place: int | None = None
    """Its position among the saved notebook's code cells."""
    anchor: str | None = None
    """The id of the first of those. If that is gone too, all ids were replaced."""
    outside: bool = False
    """It came from the command line, so it is no cell's and no script's."""
    on_page: bool = False
    """Its place in its conversation follows that of its `%%agent` cell on the page."""


class Presence(Frozen):
    """What the other processes of a shared journal need to know of one."""

    beat: int | None = None
    """Its row among the heartbeats."""
    silence: float = 0
    """Seconds without a heartbeat after which it counts as lost."""
    machine: str = ""
    """The same for processes that can see each other's ids."""
    home: str | None = None
    """The notebook or the script that it runs. It takes no request of another's for its own."""
    worker: bool = False


@event
class ProcessStarted(Event):
    TYPE = "process.started"
    pid: int
    born: float
    host: str
    user: str
    """A keyed hash that tells users apart, and names none."""
    presence: Presence | None = None
    script: str | None = None
    """Its file, from the journal's folder if that has one. None for a kernel."""
    command: str | None = None
    """A keyed hash of that script's arguments."""


@event
class ProcessExited(Event):
    TYPE = "process.exited"
    left_unfinished: bool
    """It left runs unfinished, or it is ending because of an error or a signal."""


@event
class RequestTaken(Event):
    """A stored request is now another cell's, or another script's."""

    TYPE = "request.taken"
    request: str
    origin: Origin


@event
class EffectBegun(Event):
    """A call with an effect was made. Related lines look here, so they need not load each other."""

    TYPE = "effect.begun"
    tool: str
    step: int
    step_id: str
    session: str
    family: str
    run: str
    request: str


@event
class BatchConfigured(Event):
    """What a batch's items go on with, even in a process that has not run its cell."""

    TYPE = "batch.configured"
    name: str
    fingerprint: str
    concurrency: int
    cost_budget: float | None = None
    sessions: list[str]
    """Its items. Each belongs to the last batch that named it."""


@event
class AddressAnswered(Event):
    TYPE = "address.answered"
    address: str


@event
class JournalPurged(Event):
    TYPE = "journal.purged"
    sessions: list[str]


@event
class JournalAccepted(Event):
    """The user chose to go on with a history that may lack its end."""

    TYPE = "journal.accepted"


@event
class CrashFired(Event):
    """The process killed itself straight after this, as a student had asked it to."""

    TYPE = "crash.fired"
    point: str
    origin: Origin
    holds: bool = True
    """Its runs do not go on by themselves."""


@event
class CrashesForgotten(Event):
    """Those that have fired may be armed again."""

    TYPE = "crashes.forgotten"
