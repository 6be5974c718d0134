"""Tracks which sessions have moved out of a journal, and where they went."""

from dataclasses import dataclass, field

from . import events as e


@dataclass(slots=True)
class Moves:
    counts: dict[str, int] = field(default_factory=dict)
    """For each session, the number of the last move that involved this journal."""
    gone: dict[str, e.MoveBegun] = field(default_factory=dict)
    under_way: set[str] = field(default_factory=set)
    """The sessions in `gone` that are not yet known to have arrived."""

    def apply(self, event: e.MoveBegun | e.MoveArrived | e.MoveEnded) -> None:
        match event:
            case e.MoveBegun():
                self.counts |= event.sessions
                self.gone |= dict.fromkeys(event.sessions, event)
                self.under_way.update(event.sessions)
            case e.MoveArrived():
                self.counts |= event.sessions
                self.under_way.difference_update(event.sessions)
                for session in event.sessions:
                    self.gone.pop(session, None)
            case e.MoveEnded():
                self.under_way -= {s for s, n in event.sessions.items() if n == self.counts.get(s)}

    def whereabouts(self, session: str, name: str) -> str | None:
        """A message that says where the session has moved to. None if it is in this journal."""
        if (move := self.gone.get(session)) is None:
            return None
        if session in self.under_way:
            return (
                f"The session {name!r} is being moved to {move.to}, so nothing more happens in it "
                "here. If `durable-agent copy` was cut short, run it again."
            )
        return (
            f"The session {name!r} has moved to {move.to}, so nothing more happens in it here. "
            "Use that journal, or bring the session back with `durable-agent copy`."
        )
